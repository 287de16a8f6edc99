# Table 2 of the context paper: one detector for all classes, with random placement as well.
#
#   ctxaug experiment configs/experiments/table2_cpu.yaml --out OUT --data VOC2007
#
# At a size for a CPU, with this project's context model and its way of pasting.
split: Segmentation/train
test_split: test
detector: detector_cpu_long
seeds: [0, 1, 2]
baselines: [base, random]
arms:
  base:
    placement: none
  random:
    placement: random
  context:
    placement: context
