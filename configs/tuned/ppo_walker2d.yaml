defaults:
  - ppo_halfcheetah
