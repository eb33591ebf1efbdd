# @package _global_
defaults:
  - override /env: pendulum

algo:
  name: odt
  _target_: rlrun.algorithms.odt.OnlineDecisionTransformer
  lr: 1.0e-4
  gamma: 1.0   # unused: returns are not discounted
  hidden: [128, 128, 128]   # a block for each: the tokens have the first width, and each block's MLP four times its own
  batch_size: 256           # windows of `context` steps
  context: 20
  heads: 4
  rollout_steps: 1000
  gradient_steps: 300
  buffer_size: 1_000_000
  target_return: null        # default: the best so far
  exploration_return: null   # default: target_return
  initial_alpha: 0.1
  target_entropy: null       # default: minus the number of action dimensions
  max_grad_norm: 0.25
  anneal_lr: false

env:
  normalize_observations: true

dataset:
  id: rlrun/${env.name}/mixed-v0

train:
  pretrain_updates: 5000   # on the dataset, before the first frame
