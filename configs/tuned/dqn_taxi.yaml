# @package _global_
algo:
  lr: 2.0e-3
  anneal_lr: true
  gamma: 0.95
  hidden: [64]
  batch_size: 64
  gradient_steps: 4
  epsilon_fraction: 0.5
  error_clip: 100.0
env:
  num_envs: 4
train:
  frames: 80_000
eval:
  episodes: 48
