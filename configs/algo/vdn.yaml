# @package _global_
defaults:
  - qmix

algo:
  name: vdn
  mixer: vdn
