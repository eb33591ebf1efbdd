# @package _global_
defaults:
  - bc_pendulum
algo:
  gamma: 0.98
  tau: 0.05
  penalty_weight: 0.3
  action_samples: 2
  initial_alpha: 0.2
  warmup_frames: 1000
train:
  updates: 4000
  frames: 12_000
