# @package _global_
# For algo.memory=gru or lstm.
algo:
  lr: 2.0e-3
  entropy_weight: 0.02   # without it, some seeds settle on one action
  gamma: 0.98
  memory_size: 32
env:
  num_envs: 16
  normalize_observations: true
  normalize_rewards: true
train:
  frames: 300_000
eval:
  every: 30_000
