# @package _global_
defaults:
  - ppo_halfcheetah
  - _self_
train:
  frames: 100_000
eval:
  every: 20_000
