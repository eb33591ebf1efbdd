# @package _global_
algo:
  gradient_steps: 8
env:
  num_envs: 128   # VMAS takes little longer for many than for one
