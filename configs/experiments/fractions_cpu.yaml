# Table 3 of the context paper, lower half: a half and a quarter of the images.
#
#   ctxaug experiment configs/experiments/fractions_cpu.yaml --out OUT --data VOC2007
#
# At a size for a CPU, with this project's context model and its way of pasting.
split: Segmentation/train
test_split: test
detector: detector_one_class
seeds: [0, 1, 2]
classes: [aeroplane, bicycle, bird, boat, bottle]
fractions: [0.5, 0.25]
arms:
  base:
    placement: none
  context:
    placement: context
    negatives_only: true
