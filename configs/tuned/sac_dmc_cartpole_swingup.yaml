# @package _global_
algo:
  lr: 1.0e-3
  tau: 0.02
  hidden: [64, 64]
  batch_size: 128
  warmup_frames: 5000
  n_step: 5
  initial_alpha: 0.5
  target_entropy: 0.0   # with less, some seeds settle for spinning the pole
env:
  normalize_observations: true
train:
  frames: 120_000
eval:
  every: 20_000
  episodes: 5
