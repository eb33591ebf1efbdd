# @package _global_
defaults:
  - /family/replay
  - override /env: pendulum

algo:
  name: ddpg
  _target_: rlrun.algorithms.ddpg.DDPG
  lr: 3.0e-4
  gamma: 0.99
  hidden: [256, 256]
  batch_size: 256
  rollout_steps: 1
  gradient_steps: 1
  warmup_frames: 10_000
  buffer_size: 1_000_000
  tau: 0.005
  exploration_noise: 0.1
