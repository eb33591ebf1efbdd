# @package _global_
algo:
  simulations: 40
eval:
  episodes: 5
