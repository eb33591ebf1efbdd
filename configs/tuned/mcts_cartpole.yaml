# @package _global_
algo:
  simulations: 20
  exploration: 1.0
  backup: mean
train:
  frames: 500
eval:
  episodes: 5
