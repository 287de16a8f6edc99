# The paper's context model (section 3.2), for an accelerator.
#
#   ctxaug train-context DATA --config configs/context_paper.yaml --out runs/context
#
# It trains for 4,000 steps and then 2,000 at a tenth of the rate. With --only-class NAME it learns
# one class against the background, for 1,500 and 500 steps. The paper stops early on a validation
# split, which --validation-split names. This recipe has not been run to its end.
model: crop
backbone: timm/resnet50.tv_in1k
batch_size: 32
learning_rate: 1.0e-4
crop:
  size: 300
  frozen_stages: 0
