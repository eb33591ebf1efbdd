seeds: 5
cases:
  ppo_cartpole: {train: [algo=ppo], floor: 100}
