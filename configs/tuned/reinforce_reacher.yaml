# @package _global_
defaults:
  - a2c_reacher
  - _self_
algo:
  lr: 1.0e-2
