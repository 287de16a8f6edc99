# The default with and without unlabelled photos, from a hundred labelled images.
#
#   ctxaug experiment configs/experiments/unlabelled.yaml --out OUT --data VOC2007 \
#       --unlabelled PHOTOS
#
# docs/results.md has the figures.
split: Segmentation/quarter
test_split: test
detector: detector_quick
seeds: [0, 1, 2]
arms:
  default:
  unlabelled:
    unlabelled: photos
