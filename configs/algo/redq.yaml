# @package _global_
defaults:
  - /family/replay
  - override /env: pendulum

algo:
  name: redq
  _target_: rlrun.algorithms.redq.REDQ
  lr: 3.0e-4
  gamma: 0.99
  hidden: [256, 256]
  batch_size: 256
  rollout_steps: 1
  gradient_steps: 20
  warmup_frames: 5000
  buffer_size: 1_000_000
  tau: 0.005
  critics: 10
  target_critics: 2   # the target is the least of this many
  policy_delay: 20    # critic steps for each step of the actor
  initial_alpha: 1.0
  target_entropy: null   # default: minus the number of action dimensions
  # fixed_alpha: 0.2     # a constant temperature, in place of the learned one
