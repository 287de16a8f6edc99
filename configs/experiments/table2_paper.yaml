# Table 2 of the context paper: one detector for all classes.
#
#   ctxaug experiment configs/experiments/table2_paper.yaml --out OUT --data VOC2012 --test-data VOC2007
#
# At the paper's size, for accelerators. It has not been run to its end.
split: Segmentation/train
test_split: test
metric: voc07
detector: ../detector_paper.yaml
seeds: [0, 1, 2]
arms:
  base:
    placement: none
  context:
    placement: context
    masks: none
    context_model: {model: crop}
    paste: &paste
      candidates: 200
      min_score: 0.8
      top_share: null
      scale: [0.5, 1.5]
      min_fill: 0.8
      area: [0.007, 0.5]
