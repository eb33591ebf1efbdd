# @package _global_
defaults:
  - /family/replay
  - override /env: vmas_navigation

algo:
  name: maddpg
  _target_: rlrun.algorithms.maddpg.MADDPG
  centralized_critic: true
  cooperative: false
  share_parameters: true   # one network for all agents
  agent_ids: true          # which is told whom it serves
  lr: 1.0e-3
  gamma: 0.9
  hidden: [64, 64]
  batch_size: 128   # frames: each has a row for every agent
  rollout_steps: 1
  gradient_steps: 1
  warmup_frames: 5000
  buffer_size: 200_000
  tau: 0.01
  exploration_noise: 0.3

env:
  num_envs: 16

train:
  frames: 192_000
  log_every: 6400

eval:
  every: 48_000
  episodes: 32
