# @package _global_
defaults:
  - qmix_two_step_game
