# @package _global_
algo:
  lr: 1.0e-3
  gamma: 0.9
  rollout_steps: 512
  batch_size: 128
env:
  normalize_rewards: true
eval:
  episodes: 48   # one episode's return has a standard deviation near 90
