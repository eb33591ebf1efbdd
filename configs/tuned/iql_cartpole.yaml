# @package _global_
defaults:
  - bc_cartpole
algo:
  tau: 0.05
  warmup_frames: 1000
train:
  frames: 20_000
