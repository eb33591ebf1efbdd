# @package _global_
algo:
  lr: 1.0e-3
  rollout_steps: 64
  batch_size: 256
  epochs: 8
env:
  num_envs: 64
  normalize_observations: true
  normalize_rewards: true
train:
  frames: 300_000
eval:
  every: 60_000
