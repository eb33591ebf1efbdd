# @package _global_
algo:
  lr: 2.0e-3
env:
  normalize_observations: true
  normalize_rewards: true
train:
  frames: 150_000
