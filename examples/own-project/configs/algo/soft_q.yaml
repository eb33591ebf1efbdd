# @package _global_
defaults:
  - /family/replay
  - override /env: corridor

algo:
  name: soft_q
  _target_: soft_q.SoftQ
  lr: 3.0e-3
  gamma: 0.95
  hidden: [32]
  batch_size: 64
  rollout_steps: 4
  gradient_steps: 1
  warmup_frames: 200
  buffer_size: 10_000
  temperature: 0.2
  tau: 0.05

train:
  frames: 3000
eval:
  every: 500
