# @package _global_
defaults:
  - maddpg_simple_spread
