# Table 1 of the context paper: a detector for each class, pasting on images that lack it.
# That also shows the detector more objects, which `oversample` does without pasting.
#
#   ctxaug experiment configs/experiments/table1_paper.yaml --out OUT --data VOC2012 --test-data VOC2007
#
# At the paper's size, for accelerators. It has not been run to its end.
split: Segmentation/train
test_split: test
metric: voc07
detector: detector_paper
seeds: [0, 1, 2]
classes: each
baselines: [base, random]
arms:
  base:
    placement: none
  context:
    based_on: augment_paper
    negatives_only: true
    paste: {scale: [0.5, 2.0]}
  random:
    based_on: augment_paper
    placement: random
    negatives_only: true
    paste: {scale: [0.5, 2.0]}
  oversample:
    placement: none
    control: oversample
