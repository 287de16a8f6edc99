# The paper's context model at a size that two CPU cores can train.
# Its run time and quality are in docs/context.md.
#
#   ctxaug train-context DATA --config configs/context_crop_cpu.yaml --out runs/context
model: crop
backbone: timm/resnet18.tv_in1k
steps: 1200
batch_size: 32
learning_rate: 1.0e-4
crop:
  size: 160
  frozen_stages: 2
