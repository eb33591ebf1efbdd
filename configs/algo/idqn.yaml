# @package _global_
defaults:
  - qmix

algo:
  name: idqn
  mixer: none
