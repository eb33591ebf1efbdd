# @package _global_
# For algo.memory=gru or lstm.
algo:
  lr: 3.0e-3
  gamma: 0.98
  rollout_steps: 10
  batch_size: 80
  memory_size: 32
env:
  num_envs: 8
  normalize_observations: true
  normalize_rewards: true
train:
  frames: 300_000
eval:
  every: 30_000
