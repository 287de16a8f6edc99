# Generated images against pasting. Each run of the last arm trains its own GAN.
#
#   ctxaug experiment configs/experiments/generated_paper.yaml --out OUT --data VOC2012 --test-data VOC2007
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
  pasted:
  generated:
    placement: none
    generated:
      gan: {steps: 100000, batch_size: 64, detectors: {steps: 1500}}
      count: 2000
