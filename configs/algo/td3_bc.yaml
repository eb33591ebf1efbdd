# @package _global_
defaults:
  - /family/offline
  - override /env: pendulum

algo:
  name: td3_bc
  _target_: rlrun.algorithms.td3_bc.TD3BC
  lr: 3.0e-4
  gamma: 0.99
  hidden: [256, 256]
  batch_size: 256
  tau: 0.005
  target_noise: 0.2
  target_noise_clip: 0.5
  policy_delay: 2
  q_weight: 2.5   # against the pull towards the dataset's actions
env:
  normalize_observations: true
