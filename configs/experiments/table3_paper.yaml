# Table 3 of the context paper, upper half: is it the context or the pasted edge that matters?
#
#   ctxaug experiment configs/experiments/table3_paper.yaml --out OUT --data VOC2012 --test-data VOC2007
#
# At the paper's size, for accelerators. It has not been run to its end.
split: Segmentation/train
test_split: test
metric: voc07
detector: detector_paper
seeds: [0, 1, 2]
classes: [aeroplane, bicycle, bird, boat, bottle]
arms:
  base:
    placement: none
  context:
    based_on: augment_paper
    negatives_only: true
    paste: {scale: [0.5, 2.0]}
  random:
    based_on: augment_paper
    placement: random
    negatives_only: true
    paste: {scale: [0.5, 2.0]}
  no context:
    based_on: augment_paper
    placement: random
    control: remove_context
    paste_schedule: [1]
    paste: {scale: [0.5, 2.0]}
  enlarge and reblend:
    placement: none
    control: enlarge
    paste_schedule: [1]
