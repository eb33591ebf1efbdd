# @package _global_
algo:
  lr: 2.0e-3
  gamma: 0.98
  tau: 0.05
  hidden: [64, 64]
  batch_size: 128
  q_weight: 100.0   # most of a mixed dataset's actions are not worth copying
train:
  updates: 6000
eval:
  every: 2000
  episodes: 48
