# Pasting with the context paper's settings, from its sections 3.2 and 4.2.
#
#   ctxaug augment VOC2012 --split Segmentation/train --config configs/augment_paper.yaml --out OUT
#
# This fine-tunes a ResNet-50 for up to 6,000 steps and then runs it 200 times an image: use an
# accelerator.
# On a few hundred images few boxes reach 0.8, so few images get a paste.
placement: context
masks: none
context_model:
  model: crop
paste:
  candidates: 200
  min_score: 0.8
  top_share: null  # a fixed threshold, with no ranking
  scale: [0.5, 1.5]
  min_fill: 0.8
  max_pastes: 2
  balance: false
  repeat_rare: false
  max_hidden: 0.2
  blends: [none, gaussian, linear, motion]
  area: [0.007, 0.5]  # from the authors' code
