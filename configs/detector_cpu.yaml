# A light head on a frozen ResNet-50, for a CPU. These are also the defaults.
#
#   ctxaug train-detector VOC2007 --split Segmentation/train \
#       --config configs/detector_cpu.yaml --placement none --out runs/detector
#
# docs/detector.md has its run time and its mAP.
steps: 900
batch_size: 16
backbone: timm/resnet50.a1_in1k
frozen_stages: 4
optimizer: muon
learning_rate: 4.0e-3
weight_decay: 0.05
paste_schedule: [0.5, 0.5, 0.5, 0.5, 0.5, 0.5, 0.0]
network:
  size: 192
  neck: light
  width: 128
  scales: [0.1, 0.2, 0.4, 0.7]  # on maps of 24, 12, 6 and 3 cells
  aspects: [1.0, 2.0, 0.5]
loss:
  match_iou: 0.4
  soft_targets: true
classical:
  zoom_out: 2.0
  min_crop: 0.4
