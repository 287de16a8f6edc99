# Generated images against pasting. Each run of the last arm trains its own GAN.
#
#   ctxaug experiment configs/experiments/generated_cpu.yaml --out OUT --data VOC2007
#
# At a size for a CPU, with this project's way of pasting.
split: Segmentation/train
test_split: test
detector: detector_cpu
seeds: [0, 1, 2]
arms:
  base:
    placement: none
  pasted:
  generated:
    placement: none
    generated:
      gan: {steps: 16000, detectors: {steps: 1500}}
      count: 1000
