# @package _global_
defaults:
  - qmix

algo:
  name: idqn
  mixer: none

env:
  global_state: false   # it has no use for one
