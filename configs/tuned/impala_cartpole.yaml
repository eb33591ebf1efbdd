# @package _global_
defaults:
  - a2c_cartpole
  - _self_
train:
  frames: 200_000
