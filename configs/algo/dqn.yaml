# @package _global_
defaults:
  - /family/replay
  - override /env: cartpole

algo:
  name: dqn
  _target_: rlrun.algorithms.dqn.DQN
  lr: 6.3e-4
  gamma: 0.99
  hidden: [128, 128]
  batch_size: 128
  rollout_steps: 4
  gradient_steps: 1
  warmup_frames: 1000
  buffer_size: 100_000
  double: false
  dueling: false
  target_every: 100   # gradient steps between two copies to the target network
  epsilon_start: 1.0
  epsilon_end: 0.05
  epsilon_fraction: 0.15   # the share of train.frames over which epsilon falls
  error_clip: 1.0
  max_grad_norm: 10.0
  anneal_lr: false   # linearly to 0 over train.frames
  memory: none      # gru or lstm
  memory_size: 64
  sequence_steps: null   # default: the most that fit a batch, up to 16
  burn_in: 8
