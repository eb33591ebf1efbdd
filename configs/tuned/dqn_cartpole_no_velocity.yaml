# @package _global_
# For algo.memory=gru or lstm.
defaults:
  - dqn_cartpole
  - _self_
algo:
  lr: 2.0e-3
  gamma: 0.97
  n_step: 4
  memory_size: 32
  sequence_steps: 8
  burn_in: 4
train:
  frames: 80_000
