# @package _global_
defaults:
  - mappo

algo:
  name: ippo
  centralized_critic: false

env:
  global_state: false   # it has no use for one
