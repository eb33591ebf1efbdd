# Every algorithm, with small networks and short budgets, for a laptop or CI. Each floor says only "it learns at all":
# releases/ has a record of the scores that they were set well below. A random policy scores about 22 on CartPole, and
# -1200 on Pendulum.
seeds: 5
filmed_seeds: 1   # a video takes longer than most of these runs
cases:
  ppo_cartpole:
    train: [algo=ppo, env=cartpole, train.frames=30_720, eval.every=6144]
    floor: 100
  ppo_pendulum:
    train: [algo=ppo, env=pendulum, train.frames=51_200, eval.every=10_240, eval.episodes=24]
    floor: -700
  "{matrix.algo}_cartpole":
    train: ["algo={matrix.algo}", env=cartpole, train.frames=61_440, eval.every=10_240]
    matrix:
      algo: [a2c, reinforce]
    floor: 100
  # At these budgets IMPALA, DQN and TD3 need settings of their own for their seeds to agree.
  impala_cartpole:
    train: >
      algo=impala env=cartpole train.frames=61_440 eval.every=10_240
      env.num_envs=4 algo.batch_size=80 algo.entropy_weight=0.03 algo.value_weight=2
    floor: 100
  dqn_cartpole:
    train: >
      algo=dqn env=cartpole train.frames=16_000 eval.every=4000
      algo.n_step=6 algo.gamma=0.97 algo.lr=3e-3 algo.epsilon_fraction=0.8
    floor: 60
  dqn_extended_cartpole:
    train: >
      algo=dqn env=cartpole train.frames=10_000 eval.every=2000
      algo.double=true algo.dueling=true algo.n_step=3 algo.sampler=prioritized
    floor: 60
  discrete_sac_cartpole:
    train: [algo=discrete_sac, env=cartpole, train.frames=10_000, eval.every=2000]
    floor: 60
  "{matrix.algo}_pendulum":
    train: ["algo={matrix.algo}", env=pendulum, train.frames=4000, eval.every=1000, eval.episodes=24, algo.batch_size=64]
    matrix:
      algo: [sac, ddpg, tqc, crossq]
    floor: -700
  td3_pendulum:
    train: >
      algo=td3 env=pendulum train.frames=4000 eval.every=1000 eval.episodes=24 algo.batch_size=64
      algo.n_step=3 algo.gamma=0.96 algo.tau=0.05 algo.exploration_noise=0.3
    floor: -700
  redq_pendulum:
    train: [algo=redq, env=pendulum, train.frames=2000, eval.every=500, eval.episodes=24, algo.batch_size=64]
    floor: -700

  # Without memory these score about 45, and a random policy about -190 on Taxi with its mask.
  ppo_lstm:
    train: [algo=ppo, env=cartpole_no_velocity, algo.memory=lstm, train.frames=51_200, eval.every=10_240]
    floor: 100
  dqn_gru:
    train: [algo=dqn, env=cartpole_no_velocity, algo.memory=gru, train.frames=24_000, eval.every=6000]
    floor: 70
  ppo_taxi:   # scored as it samples
    train: [algo=ppo, env=taxi, train.frames=61_440, eval.every=20_480, eval.episodes=16, eval.greedy=false]
    floor: -100
  dqn_taxi:
    train: [algo=dqn, env=taxi, train.frames=40_000, eval.episodes=16]
    floor: -100

  # Teams, on tasks that need no other library. A random team scores about -21 in homing.
  "{matrix.algo}_homing":
    train: >
      algo={matrix.algo} env=homing train.frames=16_000 eval.every=4000
      env.num_envs=8 algo.rollout_steps=50 algo.batch_size=100 algo.lr=3e-3
    matrix:
      algo: [ippo, mappo]
    floor: -12
  "{matrix.discrete}_homing":
    train: algo={matrix.discrete} env=homing train.frames=12_000 eval.every=3000 env.num_envs=4 algo.warmup_frames=1000
    matrix:
      discrete: [idqn, vdn, qmix, isac]
    floor: -12
  "{matrix.continuous}_homing":
    train: >
      algo={matrix.continuous} env=homing train.frames=12_000 eval.every=3000 env.num_envs=4 algo.warmup_frames=1000
      env.kwargs.continuous_actions=true
    matrix:
      continuous: [iddpg, maddpg, masac]
    floor: -12

  mcts_cartpole:
    train: [algo=mcts, env=cartpole, env.max_episode_steps=200, train.frames=100, eval.episodes=2]
    floor: 100

  # Offline, on datasets that are made on demand. Pendulum's has a mean return of -934, and CartPole's of 45.
  "{matrix.algo}_offline_pendulum":
    train: ["algo={matrix.algo}", env=pendulum, train.updates=3000, eval.every=1000, eval.episodes=24]
    matrix:
      algo: [cql, iql, td3_bc]
    floor: -700
  "{matrix.algo}_offline_cartpole":
    train: ["algo={matrix.algo}", env=cartpole, train.updates=1000, eval.every=500, eval.episodes=5]
    matrix:
      algo: [bc, cql, iql, dt]
    floor: 100
  odt_pendulum:
    train: [algo=odt, env=pendulum, train.pretrain_updates=2000, eval.episodes=24]
    floor: -900
  "{matrix.algo}_online_cartpole":
    train: ["algo={matrix.algo}", env=cartpole, dataset.id=null, train.frames=4000, eval.every=2000, eval.episodes=5]
    matrix:
      algo: [cql, iql]
    floor: 60

  # Probes of every algorithm that learns from its own actions. The slower ones have small networks.
  ppo_probes:
    probe: {train: [algo=ppo]}
  "{matrix.algo}_memory_probes":
    probe: {train: ["algo={matrix.algo}", algo.memory=gru, algo.memory_size=16], actions: discrete, only: [memory]}
    matrix:
      algo: [ppo, dqn]
  "{matrix.algo}_probes":
    probe: {train: ["algo={matrix.algo}"], actions: discrete}
    matrix:
      algo: [a2c, reinforce, impala, dqn]
  "{matrix.small}_probes":
    probe:
      train: algo={matrix.small} algo.hidden=[64,64] algo.batch_size=64 algo.lr=1e-3 algo.warmup_frames=500
    matrix:
      small: [discrete_sac, sac, ddpg, td3, tqc, crossq]
  redq_probes:
    probe:
      train: >
        algo=redq algo.hidden=[64,64] algo.batch_size=64 algo.lr=1e-3 algo.warmup_frames=500
        algo.critics=4 algo.gradient_steps=2 algo.policy_delay=2
  cql_probes:   # at its usual weight, the penalty makes it clone its own first actions
    probe:
      train: >
        algo=cql dataset.id=null algo.hidden=[64,64] algo.batch_size=64 algo.lr=1e-3 algo.warmup_frames=500
        algo.penalty_weight=0.005
      actions: discrete
  iql_probes:
    probe:
      train: algo=iql dataset.id=null algo.hidden=[64,64] algo.batch_size=64 algo.lr=1e-3 algo.warmup_frames=500
      actions: discrete
