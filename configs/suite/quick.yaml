# Small networks and short budgets, for a laptop or CI. Each floor says only "it learns at all":
# docs/release-checks.md has the scores that they were set well below.
seeds: 5
cases:
  ppo_cartpole:
    train: [algo=ppo, env=cartpole, train.frames=30_720, eval.every=6144]
    floor: 100
  ppo_pendulum:
    train: [algo=ppo, env=pendulum, train.frames=51_200, eval.every=10_240, eval.episodes=24]
    floor: -700
  dqn_cartpole:
    train: >
      algo=dqn env=cartpole train.frames=16_000 eval.every=4000 env.num_envs=4 env.normalize_observations=true
      algo.hidden=[64,64] algo.lr=5e-3 algo.anneal_lr=true algo.rollout_steps=4 algo.gradient_steps=4
      algo.target_every=32 algo.error_clip=100 algo.max_grad_norm=100
    floor: 60
  sac_pendulum:
    train: [algo=sac, env=pendulum, "algo.hidden=[64,64]", train.frames=5000, eval.every=1000, eval.episodes=24]
    floor: -700
