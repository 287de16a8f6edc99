# Table 3 of the context paper, upper half: is it the context or the pasted edge that matters?
#
#   ctxaug experiment configs/experiments/table3_cpu.yaml --out OUT --data VOC2007
#
# At a size for a CPU, with this project's context model and its way of pasting.
split: Segmentation/train
test_split: test
detector: detector_one_class
seeds: [0, 1, 2]
classes: [aeroplane, bicycle, bird, boat, bottle]
arms:
  base:
    placement: none
  context:
    placement: context
    negatives_only: true
  random:
    placement: random
    negatives_only: true
  no context:
    placement: random
    control: remove_context
    paste_schedule: [1]
  enlarge and reblend:
    placement: none
    control: enlarge
    paste_schedule: [1]
