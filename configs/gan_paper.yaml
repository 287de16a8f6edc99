# The GAN paper's own method, for comparison.
# Step one learns from noise alone; step two adds the mask of one box, which the critic never sees.
#
#   ctxaug train-gan DATA --config configs/gan_paper.yaml --out runs/paper
#
# The paper gives no widths, rates, weights or run lengths, so those are the defaults.
# docs/gan.md has what it reaches.
window: null
truncation: null
generator:
  size: 64
  conditioning: mask
  max_objects: 1
critic:
  backbone: null
  augment: false
  loss: wgan-gp
  one_sided: false
position:
  strength: null
  error: squared
  augment: false
