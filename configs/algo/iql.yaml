# @package _global_
defaults:
  - /family/replay
  - /family/offline
  - override /env: pendulum

algo:
  name: iql
  _target_: rlrun.algorithms.iql.IQL
  lr: 3.0e-4
  gamma: 0.99
  hidden: [256, 256]
  batch_size: 256
  tau: 0.005
  expectile: 0.7
  beta: 3.0   # how sharply the policy prefers actions with an advantage
  anneal_lr: false
  # Online, with dataset.id=null:
  rollout_steps: 1
  gradient_steps: 1
  warmup_frames: 5000
  buffer_size: 1_000_000
