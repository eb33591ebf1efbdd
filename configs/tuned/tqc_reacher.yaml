# @package _global_
defaults:
  - sac_reacher
  - _self_
algo:
  critics: 2
  quantiles: 12
  dropped_quantiles: 1
