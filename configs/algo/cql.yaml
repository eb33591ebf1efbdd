# @package _global_
defaults:
  - /family/replay
  - /family/offline
  - override /env: pendulum

algo:
  name: cql
  _target_: rlrun.algorithms.cql.CQL
  lr: 3.0e-4
  gamma: 0.99
  hidden: [256, 256, 256]
  batch_size: 256
  tau: 0.005
  penalty_weight: 5.0
  anneal_lr: false
  # Continuous actions:
  action_samples: 10   # of each of three kinds, for the penalty
  initial_alpha: 1.0
  target_entropy: null
  # fixed_alpha: 0.2     # a constant temperature, in place of the learned one
  # Online, with dataset.id=null:
  rollout_steps: 1
  gradient_steps: 1
  warmup_frames: 5000
  buffer_size: 1_000_000
  epsilon: 0.1   # the chance of a random discrete action
