# @package _global_
algo:
  lr: 1.0e-3
  hidden: [64]
  rollout_steps: 128
  batch_size: 256
  epochs: 4
  entropy_weight: 0.01
env:
  num_envs: 8
train:
  frames: 150_000
eval:
  every: 30_000
  episodes: 32
