# @package _global_
defaults:
  - mappo

algo:
  name: ippo
  centralized_critic: false
