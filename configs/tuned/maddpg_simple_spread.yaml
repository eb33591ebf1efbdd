# @package _global_
env:
  kwargs:
    continuous_actions: true
