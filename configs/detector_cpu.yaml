# ctxaug train-detector DATA --config configs/detector_cpu.yaml --out runs/detector
steps: 900
