# @package _global_
algo:
  simulations: 20
  depth: 100
  exploration: 1.0
  backup: mean
eval:
  episodes: 5
