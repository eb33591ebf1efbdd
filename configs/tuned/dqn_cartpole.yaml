# @package _global_
algo:
  lr: 4.0e-3
  anneal_lr: true
  hidden: [64, 64]
  gradient_steps: 4
  target_every: 32
  # Values reach 100 and the pole seldom falls: a clipped error would all but ignore the falls.
  error_clip: 100.0
  max_grad_norm: 100.0
env:
  num_envs: 4
  normalize_observations: true
train:
  frames: 60_000
