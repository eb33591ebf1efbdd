# @package _global_
algo:
  lr: 3.0e-3
  anneal_lr: true
  hidden: [64, 64]
  batch_size: 128
env:
  normalize_observations: true
train:
  updates: 4000
eval:
  every: 2000
  episodes: 48   # one episode's return has a standard deviation near 90
