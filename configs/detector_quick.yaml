# A frozen ResNet-18 under a narrow neck: the recipe of `compare`, which needs many runs.
#
#   ctxaug train-detector VOC2007 --split Segmentation/train \
#       --config configs/detector_quick.yaml --out runs/detector
#
# docs/detector.md has its run time, and docs/results.md its mAP.
based_on: detector_cpu
steps: 800
batch_size: 8
backbone: timm/resnet18.a1_in1k
learning_rate: 6.0e-3
network:
  size: 224
  width: 64
