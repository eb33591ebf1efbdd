# @package _global_
algo:
  lr: 3.0e-3
  rollout_steps: 128
  batch_size: 256
  epochs: 4
  entropy_weight: 0.02
env:
  num_envs: 8
  normalize_rewards: true
train:
  frames: 200_000
eval:
  every: 20_000
  episodes: 48
