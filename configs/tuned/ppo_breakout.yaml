# @package _global_
defaults:
  - ppo_pong
