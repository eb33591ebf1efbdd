# @package _global_
# After CleanRL's dqn_atari.py. The buffer takes up to 7.8 GB.
algo:
  lr: 1.0e-4
  hidden: []   # after the convolutional network's own layer of 512
  batch_size: 32
  warmup_frames: 80_000
  buffer_size: 1_000_000
  target_every: 250
  epsilon_end: 0.01
  epsilon_fraction: 0.1
env:
  transforms: [{clip_rewards: 1}]
train:
  frames: 10_000_000
  log_every: 10_000
eval:
  every: 1_000_000
