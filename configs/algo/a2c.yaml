# @package _global_
defaults:
  - override /env: cartpole

algo:
  name: a2c
  _target_: rlrun.algorithms.a2c.A2C
  lr: 7.0e-4
  gamma: 0.99
  hidden: [64, 64]
  batch_size: 80   # the whole rollout
  rollout_steps: 5
  epochs: 1
  gae_lambda: 1.0
  entropy_weight: 0.0
  value_weight: 0.5
  max_grad_norm: 0.5
  anneal_lr: true   # linearly to 0 over train.frames
  memory: none      # gru or lstm
  memory_size: 64
  sequence_steps: null   # default: the most that fit a batch, up to 16

env:
  num_envs: 16
