# @package _global_
defaults:
  - iql_cartpole
algo:
  penalty_weight: 1.0
  gamma: 0.95
