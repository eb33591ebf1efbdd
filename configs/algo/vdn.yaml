# @package _global_
defaults:
  - qmix

algo:
  name: vdn
  mixer: vdn

env:
  global_state: false   # it has no use for one
