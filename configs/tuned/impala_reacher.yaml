# @package _global_
defaults:
  - a2c_reacher
  - _self_
algo:
  entropy_weight: 0.0
