# @package _global_
defaults:
  - bc_cartpole
algo:
  hidden: [32, 32]
  batch_size: 64
  context: 4
