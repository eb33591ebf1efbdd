# @package _global_
# The paper's experiment: every action is uniform while it learns.
algo:
  gamma: 0.99
  hidden: [64]
  batch_size: 64
  mixer_size: 8
  epsilon_end: 1.0
  warmup_frames: 200
  buffer_size: 1000
  gradient_steps: 2
  lr: 3.0e-3
  tau: 0.05
env:
  num_envs: 4
train:
  frames: 10_000
  log_every: 1000
eval:
  every: 2000
  episodes: 1
