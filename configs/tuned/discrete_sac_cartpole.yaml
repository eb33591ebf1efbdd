# @package _global_
algo:
  lr: 3.0e-3
  anneal_lr: true
  hidden: [64, 64]
  batch_size: 128
  gradient_steps: 4
  tau: 0.03
  initial_alpha: 0.2
env:
  num_envs: 4
  normalize_observations: true
train:
  frames: 40_000
