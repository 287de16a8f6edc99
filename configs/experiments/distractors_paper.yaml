# Section 3.1 of the context paper: random placement, with and without unlabelled distractors.
# Those come from a COCO data set with masks, in the folder COCO.
#
#   ctxaug experiment configs/experiments/distractors_paper.yaml --out OUT --data VOC2012 --test-data VOC2007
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
  random:
    placement: random
    paste: &paste
      balance: false
      repeat_rare: false
      blends: [none, gaussian, linear, poisson]
  with distractors:
    placement: random
    paste: *paste
    distractors:
      data: COCO
      paste:
        blends: [none, gaussian, linear, poisson]
        classes: [backpack, banana, bear, book, bowl, cake, clock, cup, elephant, fire hydrant,
          giraffe, kite, laptop, pizza, stop sign, suitcase, teddy bear, umbrella, vase, zebra]
