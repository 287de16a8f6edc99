# Repeats and each placement against no augmentation, where five classes are rare.
#
#   ctxaug experiment configs/experiments/long_tail.yaml --out OUT --data VOC2007
#
# docs/results.md describes the split, and has the figures.
split: Segmentation/long_tail
test_split: test
detector: detector_quick
seeds: [0, 1, 2, 3, 4]
baselines: [none, repeats, random]
arms:
  none:
    placement: none
  repeats:
    placement: random
    paste_schedule: [0]
  random:
    placement: random
  context:
    placement: context
  mix:
    placement: context
    paste: {random_share: 0.5}
