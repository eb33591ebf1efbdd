# @package _global_
defaults:
  - /family/replay
  - override /env: pendulum

algo:
  name: crossq
  _target_: rlrun.algorithms.crossq.CrossQ
  lr: 1.0e-3
  gamma: 0.99
  hidden: [256, 256]
  batch_size: 256
  rollout_steps: 1
  gradient_steps: 1
  warmup_frames: 5000
  buffer_size: 1_000_000
  critic_hidden: null      # default: hidden
  policy_delay: 3          # critic steps for each step of the actor
  renorm_warmup: 100_000   # steps of plain batch normalisation
  initial_alpha: 1.0
  target_entropy: null   # default: minus the number of action dimensions
  # fixed_alpha: 0.2     # a constant temperature, in place of the learned one
