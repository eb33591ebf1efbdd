# @package _global_
defaults:
  - /family/offline
  - override /env: pendulum

algo:
  name: bc
  _target_: rlrun.algorithms.bc.BC
  lr: 3.0e-4
  gamma: 0.99   # for env.normalize_rewards alone
  hidden: [256, 256]
  batch_size: 256
  anneal_lr: false
