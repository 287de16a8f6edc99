# Table 2 of the context paper: one detector for all classes.
#
#   ctxaug experiment configs/experiments/table2_paper.yaml --out OUT --data VOC2012 --test-data VOC2007
#
# At the paper's size, for accelerators. It has not been run to its end.
split: Segmentation/train
test_split: test
metric: voc07
detector: detector_paper
seeds: [0, 1, 2]
arms:
  base:
    placement: none
  context:
    based_on: augment_paper
