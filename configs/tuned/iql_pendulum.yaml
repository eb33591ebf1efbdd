# @package _global_
defaults:
  - bc_pendulum
algo:
  gamma: 0.98
  tau: 0.05
  expectile: 0.9
  beta: 100.0   # normalised rewards make advantages small
  warmup_frames: 1000
env:
  normalize_rewards: true
train:
  updates: 6000
  frames: 15_000
