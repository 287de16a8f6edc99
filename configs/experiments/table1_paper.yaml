# Table 1 of the context paper: a detector for each class, pasting on images that lack it.
# That also shows the detector more objects, which `oversample` does without pasting.
#
#   ctxaug experiment configs/experiments/table1_paper.yaml --out OUT --data VOC2012 --test-data VOC2007
#
# At the paper's size, for accelerators. It has not been run to its end.
split: Segmentation/train
test_split: test
metric: voc07
detector: ../detector_paper.yaml
seeds: [0, 1, 2]
classes: each
baselines: [base, random]
arms:
  base:
    placement: none
  context:
    placement: context
    negatives_only: true
    masks: none
    context_model: {model: crop}
    paste: &paste
      candidates: 200
      min_score: 0.8
      top_share: null
      scale: [0.5, 2.0]
      min_fill: 0.8
      area: [0.007, 0.5]
  random:
    placement: random
    negatives_only: true
    masks: none
    paste: *paste
  oversample:
    placement: none
    control: oversample
