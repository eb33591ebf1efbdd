# @package _global_
algo:
  rollout_steps: 25
env:
  num_envs: 128   # VMAS takes little longer for many than for one
