# @package _global_
defaults:
  - override /env: cartpole

algo:
  name: impala
  _target_: rlrun.algorithms.impala.IMPALA
  lr: 6.0e-4
  gamma: 0.99
  hidden: [64, 64]
  batch_size: 320   # the whole rollout
  rollout_steps: 20
  epochs: 1
  actor_lag: 2   # gradient steps
  max_rho: 1.0
  max_c: 1.0
  entropy_weight: 0.01
  value_weight: 0.5
  max_grad_norm: 0.5
  anneal_lr: true   # linearly to 0 over train.frames
  memory: none      # gru or lstm
  memory_size: 64
  sequence_steps: null   # default: the most that fit a batch, up to 16

env:
  num_envs: 16
