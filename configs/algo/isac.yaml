# @package _global_
defaults:
  - masac

algo:
  name: isac
  centralized_critic: false

env:
  global_state: false   # it has no use for one
