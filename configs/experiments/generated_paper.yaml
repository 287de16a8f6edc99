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
      critic:  # as in detector_critic.yaml
        steps: 1000
        backbone: timm/resnet18.a1_in1k
        network: {resolution: 64, size: 128, width: 64}
        classical: {zoom_out: 1.25, min_crop: 0.6}
      gan: {steps: 100000, batch_size: 64}
      generate: {min_share: 0.002}
      count: 2000
