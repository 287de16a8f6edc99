# The default against no pasting, on a quarter of the images and for all classes.
#
#   ctxaug experiment configs/experiments/quarter_cpu.yaml --out OUT --data VOC2007
#
# Each image is seen one and a half times as often as in table2_cpu.yaml.
split: Segmentation/train
test_split: test
detector: {based_on: detector_cpu_long, steps: 900}
seeds: [0, 1, 2]
fractions: [0.25]
arms:
  base:
    placement: none
  default:
