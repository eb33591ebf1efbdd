# @package _global_
defaults:
  - bc_pendulum
algo:
  gamma: 0.98
  tau: 0.05
  expectile: 0.8
  warmup_frames: 1000
train:
  updates: 6000
  frames: 15_000
