# @package _global_
algo:
  lr: 1.0e-3
  rollout_steps: 512
  batch_size: 128
env:
  num_envs: 4
  normalize_observations: true
  normalize_rewards: true
train:
  frames: 300_000
eval:
  every: 100_000
  episodes: 5
