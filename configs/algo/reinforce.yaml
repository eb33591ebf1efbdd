# @package _global_
defaults:
  - override /env: cartpole

algo:
  name: reinforce
  _target_: rlrun.algorithms.reinforce.Reinforce
  lr: 3.0e-3
  gamma: 0.99
  hidden: [64, 64]
  batch_size: 2048   # the whole rollout
  rollout_steps: 512
  epochs: 1
  entropy_weight: 0.0
  value_weight: 0.5
  max_grad_norm: 0.5
  anneal_lr: true   # linearly to 0 over train.frames

env:
  num_envs: 4
