# @package _global_
defaults:
  - /family/offline
  - override /env: pendulum

algo:
  name: dt
  _target_: rlrun.algorithms.dt.DecisionTransformer
  lr: 1.0e-4
  gamma: 1.0   # for env.normalize_rewards alone
  hidden: [128, 128, 128]   # a block for each: the tokens have the first width, and each block's MLP four times its own
  batch_size: 64            # windows of `context` steps
  context: 20
  heads: 1
  target_return: null       # default: the dataset's best
  max_grad_norm: 0.25
  anneal_lr: false
env:
  normalize_observations: true
