# A smaller and shorter CPU recipe, for grids that train a detector for each class.
#
#   ctxaug experiment configs/experiments/table1_cpu.yaml --out OUT --data VOC2007
based_on: detector_cpu
steps: 500
backbone: timm/resnet18.a1_in1k
network:
  size: 160
  width: 64
