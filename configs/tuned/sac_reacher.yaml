# @package _global_
defaults:
  - sac_pendulum
  - _self_
algo:
  gamma: 0.95
env:
  normalize_observations: true
train:
  frames: 20_000
eval:
  every: 4000
