# @package _global_
defaults:
  - qmix_vmas_navigation
