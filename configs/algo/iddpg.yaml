# @package _global_
defaults:
  - maddpg

algo:
  name: iddpg
  centralized_critic: false

env:
  global_state: false   # it has no use for one
