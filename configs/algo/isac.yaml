# @package _global_
defaults:
  - masac

algo:
  name: isac
  centralized_critic: false
