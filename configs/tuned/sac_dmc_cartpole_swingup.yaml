# @package _global_
algo:
  lr: 1.0e-3
  tau: 0.02
  hidden: [64, 64]
  batch_size: 128
  warmup_frames: 2000
  n_step: 4
  initial_alpha: 0.1
env:
  normalize_observations: true
train:
  frames: 60_000
eval:
  every: 20_000
  episodes: 5
