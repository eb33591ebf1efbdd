# @package _global_
algo:
  lr: 1.0e-3
  hidden: [64, 64]
  batch_size: 128
  warmup_frames: 1000
train:
  frames: 12_000
eval:
  every: 2000
  episodes: 48   # one episode's return has a standard deviation near 90
