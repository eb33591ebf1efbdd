# @package _global_
# For algo.memory=gru or lstm.
algo:
  lr: 2.0e-3
  gamma: 0.98
  gae_lambda: 0.9
  rollout_steps: 64
  batch_size: 128
  epochs: 6
  memory_size: 32
  sequence_steps: 8
env:
  num_envs: 8
  normalize_observations: true
  normalize_rewards: true
train:
  frames: 199_680
eval:
  every: 20_000
