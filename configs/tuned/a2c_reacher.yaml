# @package _global_
algo:
  lr: 2.0e-3
  gamma: 0.95
env:
  normalize_observations: true
  normalize_rewards: true
train:
  frames: 300_000
eval:
  every: 50_000
  episodes: 48
