# @package _global_
defaults:
  - /family/replay
  - override /env: cartpole

algo:
  name: discrete_sac
  _target_: rlrun.algorithms.discrete_sac.DiscreteSAC
  lr: 3.0e-4
  gamma: 0.99
  hidden: [256, 256]
  batch_size: 64
  rollout_steps: 4
  gradient_steps: 1
  warmup_frames: 1000
  buffer_size: 100_000
  tau: 0.005
  initial_alpha: 1.0
  target_entropy_share: 0.5   # of the entropy of a uniform policy
  # fixed_alpha: 0.2     # a constant temperature, in place of the learned one
  anneal_lr: false
