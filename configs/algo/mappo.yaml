# @package _global_
defaults:
  - override /env: vmas_navigation

algo:
  name: mappo
  _target_: rlrun.algorithms.mappo.MAPPO
  centralized_critic: true
  share_parameters: true   # one network for all agents
  agent_ids: true          # which is told whom it serves
  lr: 1.0e-3
  gamma: 0.95
  hidden: [64, 64]
  batch_size: 256   # frames: each has a row for every agent
  rollout_steps: 200
  epochs: 8
  gae_lambda: 0.9
  clip: 0.2
  entropy_weight: 0.0
  value_weight: 0.5
  max_grad_norm: 0.5
  anneal_lr: true   # linearly to 0 over train.frames

env:
  num_envs: 16

train:
  frames: 192_000
  log_every: 6400

eval:
  every: 48_000
  episodes: 32
