# The CPU recipe at 2,400 steps, with stronger zoom-out, crops and weight decay.
#
#   ctxaug train-detector VOC2007 --split Segmentation/train \
#       --config configs/detector_cpu_long.yaml --out runs/detector
based_on: detector_cpu
steps: 2400
weight_decay: 0.2
paste_schedule: [0.9, 0.9, 0.0]
classical:
  zoom_out: 3.5
  min_crop: 0.3
