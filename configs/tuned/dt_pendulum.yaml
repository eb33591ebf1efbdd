# @package _global_
defaults:
  - bc_pendulum
algo:
  hidden: [32, 32]
  batch_size: 64
  context: 4
