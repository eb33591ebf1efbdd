# @package _global_
defaults:
  - ppo_halfcheetah
  - _self_
algo:
  gamma: 0.95
train:
  frames: 200_000
eval:
  every: 50_000
  episodes: 48
