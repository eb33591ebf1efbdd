# @package _global_
# For every algorithm that learns from a dataset. The default one is made on demand.
dataset:
  id: rlrun/${env.name}/mixed-v0
train:
  updates: 100_000
eval:
  every: 5000
