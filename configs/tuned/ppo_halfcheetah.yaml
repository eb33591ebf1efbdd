# @package _global_
# The paper's MuJoCo settings.
algo:
  rollout_steps: 2048
env:
  num_envs: 1
  normalize_observations: true
  normalize_rewards: true
train:
  frames: 1_000_000
eval:
  every: 100_000
