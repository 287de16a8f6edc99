# Table 3 of the context paper, lower half: a half and a quarter of the images.
#
#   ctxaug experiment configs/experiments/fractions_paper.yaml --out OUT --data VOC2012 --test-data VOC2007
#
# At the paper's size, for accelerators. It has not been run to its end.
split: Segmentation/train
test_split: test
metric: voc07
detector: detector_paper
seeds: [0, 1, 2]
classes: [aeroplane, bicycle, bird, boat, bottle]
fractions: [0.5, 0.25]
arms:
  base:
    placement: none
  context:
    based_on: augment_paper
    negatives_only: true
    paste: {scale: [0.5, 2.0]}
