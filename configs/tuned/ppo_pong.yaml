# @package _global_
# After CleanRL's ppo_atari.py.
algo:
  lr: 2.5e-4
  hidden: []   # after the convolutional network's own layer of 512
  rollout_steps: 128
  batch_size: 256
  epochs: 4
  clip: 0.1
  entropy_weight: 0.01
env:
  num_envs: 8
  transforms: [{clip_rewards: 1}]
train:
  frames: 10_000_000
  log_every: 10_000
eval:
  every: 1_000_000
