# @package _global_
defaults:
  - sac_pendulum
  - _self_
algo:
  critics: 5
  gradient_steps: 4
  policy_delay: 4
train:
  frames: 6_000
