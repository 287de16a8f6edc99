# Table 3 of the context paper, upper half: is it the context or the pasted edge that matters?
#
#   ctxaug experiment configs/experiments/table3_paper.yaml --out OUT --data VOC2012 --test-data VOC2007
#
# At the paper's size, for accelerators. It has not been run to its end.
split: Segmentation/train
test_split: test
metric: voc07
detector: ../detector_paper.yaml
seeds: [0, 1, 2]
classes: [aeroplane, bicycle, bird, boat, bottle]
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
  no context:
    placement: random
    control: remove_context
    paste_schedule: [1]
    masks: none
    paste: *paste
  enlarge and reblend:
    placement: none
    control: enlarge
    paste_schedule: [1]
