# @package _global_
algo:
  lr: 3.0e-3
  hidden: [32]
  heads: 1
  context: 2
  batch_size: 128
  rollout_steps: 250
  gradient_steps: 50
  buffer_size: 2500   # so that it soon holds only its own, better episodes
  max_grad_norm: 1.0
dataset:
  id: rlrun/inverted_pendulum/random-v0
train:
  pretrain_updates: 2000
  frames: 50_000
eval:
  episodes: 16
