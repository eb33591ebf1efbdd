# @package _global_
algo:
  lr: 3.0e-3
  anneal_lr: true
  hidden: [32]
  heads: 2
  context: 1   # with more, it learns to repeat its last actions
  batch_size: 192
  rollout_steps: 200
  gradient_steps: 50
  buffer_size: 10_000
  max_grad_norm: 1.0
  target_return: -130   # the best episodes begin upright
train:
  pretrain_updates: 3000
  frames: 4000
eval:
  every: 2000
  episodes: 48
