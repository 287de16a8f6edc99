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
      critic:  # as in detector_critic.yaml
        steps: 1000
        backbone: timm/resnet18.a1_in1k
        network: {resolution: 64, size: 128, width: 64}
        classical: {zoom_out: 1.25, min_crop: 0.6}
      gan: {steps: 8000}
      generate: {keep_all: true}  # at this size, the detector confirms no image of VOC
      count: 200
