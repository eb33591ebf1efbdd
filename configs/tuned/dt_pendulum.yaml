# @package _global_
defaults:
  - bc_pendulum
algo:
  hidden: [64]
  heads: 4
  batch_size: 192
  context: 2   # with more, it learns to repeat its last actions
