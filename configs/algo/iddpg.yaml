# @package _global_
defaults:
  - maddpg

algo:
  name: iddpg
  centralized_critic: false
