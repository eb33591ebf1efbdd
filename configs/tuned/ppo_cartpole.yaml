# @package _global_
algo:
  lr: 1.0e-3
  gamma: 0.98
  gae_lambda: 0.8
  rollout_steps: 32
  batch_size: 256
  epochs: 20
env:
  num_envs: 8
train:
  frames: 50_000
