# @package _global_
algo:
  lr: 2.0e-3
  gamma: 0.98
  hidden: [64, 64]
  batch_size: 128
  warmup_frames: 1000
  renorm_warmup: 2000
train:
  frames: 12_000
eval:
  every: 2000
  episodes: 48
