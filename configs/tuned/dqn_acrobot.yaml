# @package _global_
defaults:
  - dqn_cartpole
  - _self_
algo:
  lr: 2.0e-3
  double: true
  n_step: 3
train:
  frames: 100_000
