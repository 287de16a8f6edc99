backbone: backbone.safetensors
batch_size: 2
checkpoint_seconds: 0
network:
  first_stage: 3
  scales:
  - 0.4
  size: 32
  width: 4
placements: placements.safetensors
steps: 3
