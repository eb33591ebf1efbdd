# @package _global_
defaults:
  - /family/replay
  - override /env: pendulum

algo:
  name: tqc
  _target_: rlrun.algorithms.tqc.TQC
  lr: 3.0e-4
  gamma: 0.99
  hidden: [256, 256]
  batch_size: 256
  rollout_steps: 1
  gradient_steps: 1
  warmup_frames: 5000
  buffer_size: 1_000_000
  tau: 0.005
  critic_hidden: null    # default: hidden
  critics: 5
  quantiles: 25          # of each critic
  dropped_quantiles: 2   # for each critic
  initial_alpha: 1.0
  target_entropy: null   # default: minus the number of action dimensions
  # fixed_alpha: 0.2     # a constant temperature, in place of the learned one
