# The default against no augmentation, where no class is short of objects.
#
#   ctxaug experiment configs/experiments/balanced.yaml --out OUT --data VOC2007
split: Segmentation/train
test_split: test
detector: detector_quick
seeds: [0, 1, 2, 3, 4]
arms:
  none:
    placement: none
  default:
