# @package _global_
defaults:
  - sac_reacher
