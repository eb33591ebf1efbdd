# @package _global_
defaults:
  - iql_cartpole
algo:
  penalty_weight: 5.0
  gamma: 0.98
