# @package _global_
algo:
  lr: 2.0e-3
  gamma: 0.95
  hidden: [64, 64]
  batch_size: 128
  warmup_frames: 1000
  renorm_warmup: 2000
env:
  normalize_observations: true
train:
  frames: 20_000
eval:
  every: 4000
  episodes: 48
