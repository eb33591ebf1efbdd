# @package _global_
defaults:
  - mappo_vmas_navigation
