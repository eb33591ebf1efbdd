# @package _global_
defaults:
  - override /env: cartpole

algo:
  name: ppo
  _target_: rlrun.algorithms.ppo.PPO
  lr: 3.0e-4
  gamma: 0.99
  hidden: [64, 64]
  batch_size: 64
  rollout_steps: 512
  epochs: 10
  gae_lambda: 0.95
  clip: 0.2
  entropy_weight: 0.0
  value_weight: 0.5
  max_grad_norm: 0.5
  anneal_lr: true   # linearly to 0 over train.frames
  memory: none      # gru or lstm
  memory_size: 64
  sequence_steps: null   # default: the most that fit a batch, up to 16

env:
  num_envs: 4
