# @package _global_
algo:
  lr: 1.0e-3
  gae_lambda: 0.94
  rollout_steps: 128
  batch_size: 256
env:
  num_envs: 8
  normalize_observations: true
  normalize_rewards: true
train:
  frames: 100_000
