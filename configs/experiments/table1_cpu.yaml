# Table 1 of the context paper: a detector for each class, pasting on images that lack it.
# That also shows the detector more objects, which `oversample` does without pasting.
#
#   ctxaug experiment configs/experiments/table1_cpu.yaml --out OUT --data VOC2007
#
# At a size for a CPU, with this project's context model and its way of pasting.
split: Segmentation/train
test_split: test
detector: detector_one_class
seeds: [0, 1, 2]
classes: [aeroplane, bicycle, bird, boat, bottle]
baselines: [base, oversample, random]
arms:
  base:
    placement: none
  oversample:
    placement: none
    control: oversample
  random:
    placement: random
    negatives_only: true
  context:
    placement: context
    negatives_only: true
