# @package _global_
defaults:
  - override /env: cartpole

algo:
  name: mcts
  _target_: rlrun.algorithms.mcts.MCTS
  gamma: 0.99
  simulations: 200   # for each action
  depth: 50          # steps in a simulation
  exploration: 1.0   # in units of the range of the returns seen
  rollout_steps: 25

train:
  frames: 1000   # nothing is learned: these are played for train/return
  log_every: 250
eval:
  every: null
