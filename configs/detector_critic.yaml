# A small detector that sees images at the GAN's resolution, to be its position critic.
#
#   ctxaug train-detector DATA --config configs/detector_critic.yaml --out runs/critic
#
# docs/gan.md has its run time and its mAP.
steps: 1000
backbone: timm/resnet18.a1_in1k
placement: none
network:
  resolution: 64
  size: 128
  width: 64
classical:
  zoom_out: 1.25
  min_crop: 0.6
