# BlitzNet300, as the context paper trains it.
#
#   ctxaug train-detector VOC2012 --split Segmentation/train \
#       --config configs/detector_paper.yaml --out runs/paper
#
# It is meant for an accelerator, and has not been trained to the end: see docs/detector.md.
# It pastes as the paper does, and so first trains the paper's context model.
based_on: augment_paper
steps: 6000
batch_size: 32
backbone: timm/resnet50.tv_in1k
frozen_stages: 0
train_batch_norm: true
optimizer: adam
learning_rate: 1.0e-4
backbone_rate: 1.0
rate_drops: [0.3333, 0.6667]  # after 2,000 and 4,000 steps
weight_decay: 0.0
paste_schedule: [0.5]
network:
  size: 300
  neck: resskip
  width: 128
  # Maps of 38, 19, 10, 5, 3 and 1 cells: 11,640 anchors. The authors' released models add the map
  # of 75, for 45,390: first_stage 1, and scales [0.04, 0.10, 0.27, 0.44, 0.61, 0.78, 0.95].
  first_stage: 2
  scales: [0.10, 0.20, 0.39, 0.58, 0.76, 0.95]
  aspects: [1.0, 2.0, 0.5, 3.0, 0.3333]
loss:
  match_iou: 0.5
  soft_targets: false
classical:
  colour: 1.0
  zoom_out: 4.0
  min_crop: 0.3
