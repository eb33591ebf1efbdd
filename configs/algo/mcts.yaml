# @package _global_
defaults:
  - override /env: cartpole

algo:
  name: mcts
  _target_: rlrun.algorithms.mcts.MCTS
  gamma: 0.99
  simulations: 150   # for each action
  depth: 100         # steps in a simulation
  exploration: 0.1   # in units of the range of the returns seen
  backup: bellman    # or mean, as in the paper
  rollout_steps: 25

train:
  frames: 200   # nothing is learned: these are played for train/return
  log_every: 100
eval:
  every: null
