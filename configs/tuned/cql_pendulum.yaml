# @package _global_
defaults:
  - bc_pendulum
algo:
  gamma: 0.97
  tau: 0.02
  penalty_weight: 0.2
  action_samples: 2
  initial_alpha: 0.2
  warmup_frames: 1000
train:
  updates: 6000
  frames: 12_000
