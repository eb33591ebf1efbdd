# Published settings and budgets, for a cluster with GPUs. It needs the extras mujoco, atari, brax, minigrid,
# dm-control, vmas and offline.
#
# A floor says "it learns at all". Each is a third of the way from 0 (on Pong, from -21) to the lower of these means:
#   Zoo:     RL Zoo3, benchmark.md. One seed; MuJoCo v3, and Atari without sticky actions.
#   CleanRL: docs/benchmark/*.md. Three seeds; MuJoCo v4; returns while exploring.
# Neither is for the v5 environments that run here, hence the wide margin. Where neither has the algorithm, the floor is
# that of the one that it builds on.
#
# A floor is marked "met" if rlrun has reached it with these settings, "met early" if a run that was cut short has, and
# otherwise "untried". docs/checking/floors.md has the scores.
seeds: 5
defaults:
  timeout_min: 720
cases:
  ppo:
    train: [algo=ppo, "env={matrix.env}"]
    matrix:
      env:
        halfcheetah: {floor: 450}   # met; Zoo 5819, CleanRL 1443
        hopper: {floor: 750}        # met; Zoo 2410, CleanRL 2383
        walker2d: {floor: 750}      # met; Zoo 3479, CleanRL 2288
  a2c:                              # the Zoo's one environment, and so its 200,000 updates
    train: >
      algo=a2c env={matrix.env} train.frames=1e6 eval.every=100_000 env.num_envs=1 algo.batch_size=5
      env.normalize_observations=true env.normalize_rewards=true
    matrix:
      env:
        halfcheetah: {floor: 1000}  # met; Zoo 3041
        hopper: {floor: 240}        # met; Zoo 733
  ddpg:
    train: [algo=ddpg, "env={matrix.env}", train.frames=1e6, algo.warmup_frames=25_000]
    matrix:
      env:
        halfcheetah: {floor: 3400}  # untried; CleanRL 10374
        hopper: {floor: 500}        # untried; CleanRL 1577
        walker2d: {floor: 400}      # untried; CleanRL 1240
  td3:
    train: [algo=td3, "env={matrix.env}", train.frames=1e6, algo.warmup_frames=25_000]
    matrix:
      env:
        halfcheetah: {floor: 3100}  # met early; Zoo 9656, CleanRL 9583
        hopper: {floor: 1000}       # untried; Zoo 3606, CleanRL 3135
        walker2d: {floor: 1350}     # untried; Zoo 4718, CleanRL 4058
  sac:
    train: [algo=sac, "env={matrix.env}", train.frames=1e6]
    matrix:
      env:
        halfcheetah: {floor: 3000}  # met early; Zoo 9535, CleanRL 9635
        hopper: {floor: 750}        # untried; Zoo 2326, CleanRL 2310
        walker2d: {floor: 1150}     # untried; Zoo 3863, CleanRL 3591
  # The budgets and target entropies of REDQ's authors, with SAC's floors.
  redq_halfcheetah:
    train: [algo=redq, env=halfcheetah, train.frames=400_000, algo.target_entropy=-3]
    floor: 3000                     # untried
  redq_hopper:
    train: [algo=redq, env=hopper, train.frames=125_000, algo.target_entropy=-1]
    floor: 750                      # untried
  redq_walker2d:
    train: [algo=redq, env=walker2d, train.frames=300_000, algo.target_entropy=-3]
    floor: 1150                     # untried
  crossq:
    train: [algo=crossq, "env={matrix.env}", train.frames=1e6, "algo.critic_hidden=[2048,2048]"]
    matrix:
      env:                          # SAC's floors
        halfcheetah: {floor: 3000}  # untried
        hopper: {floor: 750}        # untried
        walker2d: {floor: 1150}     # untried
  tqc:
    train: [algo=tqc, "env={matrix.env}", train.frames=1e6, "algo.critic_hidden=[512,512,512]"]
    matrix:
      env:
        halfcheetah: {floor: 4000}  # untried; Zoo 12090
        walker2d: {floor: 1450}     # untried; Zoo 4381
  tqc_hopper:
    train: [algo=tqc, env=hopper, train.frames=1e6, "algo.critic_hidden=[512,512,512]", algo.dropped_quantiles=5]
    floor: 1250                     # untried; Zoo 3754

  "ppo_{matrix.env}":
    train: [algo=ppo, "env={matrix.env}", env.kwargs.repeat_action_probability=0]
    matrix:
      env:
        pong: {floor: -7}           # met early; Zoo 21.0, CleanRL 20.4
        breakout: {floor: 130}      # untried; Zoo 398, CleanRL 415
  dqn:
    train: [algo=dqn, "env={matrix.env}", env.kwargs.repeat_action_probability=0]
    matrix:
      env:
        pong: {floor: -7}           # untried; Zoo 20.6, CleanRL 20.3
        breakout: {floor: 115}      # untried; Zoo 358, CleanRL 367
  "{matrix.algo}_{matrix.env}":
    train: >
      algo={matrix.algo} env={matrix.env} train.frames=1e7 eval.every=1e6 algo.hidden=[] algo.entropy_weight=0.01
      env.kwargs.repeat_action_probability=0 env.transforms=[{clip_rewards:1}]
    matrix:
      algo: [a2c, impala]
      env:
        pong: {floor: -8}           # untried; Zoo's A2C 17.3
        breakout: {floor: 90}       # untried; Zoo's A2C 280

  # The settings of Brax's notebooks/training.ipynb, with rlrun's networks, reward scaling and gradient clipping.
  # It gives no final score.
  ppo_brax_ant:
    train: >
      algo=ppo env=brax_ant env.kwargs.backend=positional train.frames=5e7 eval.every=5e6 env.num_envs=4096
      algo.rollout_steps=80 algo.batch_size=10_240 algo.clip=0.3 algo.anneal_lr=false
      algo.epochs=4 algo.gamma=0.97 algo.entropy_weight=0.01 env.normalize_observations=true env.normalize_rewards=true
    floor: 1500                     # untried; brax/envs/ant.py pays 1000 for standing still
  ppo_brax_inverted_pendulum:
    train: >
      algo=ppo env=brax_inverted_pendulum train.frames=2e6 env.num_envs=2048 algo.rollout_steps=80 algo.batch_size=5120
      algo.epochs=4 algo.gamma=0.97 algo.entropy_weight=0.01 algo.lr=3e-4 algo.clip=0.3 algo.anneal_lr=false
    floor: 320                      # untried; CleanRL 963, on MuJoCo's

  # Neither source has a larger task on which these two are known to learn.
  reinforce_cartpole:
    train: [algo=reinforce, env=cartpole]
    floor: 160                      # met; Zoo's A2C 500
  discrete_sac_cartpole:
    train: [algo=discrete_sac, env=cartpole]
    floor: 160                      # met; Zoo's DQN 500, CleanRL's 489

  # With rlrun's own settings. Each floor is a third of the way from a random policy's score to the best that there is.
  "{matrix.algo}_no_velocity":
    train: ["algo={matrix.algo}", env=cartpole_no_velocity, "algo.memory={matrix.memory}"]
    matrix:
      algo: [ppo, a2c, impala, dqn]
      memory: [gru, lstm]
    floor: 180                      # met
  "{matrix.algo}_taxi":
    train: ["algo={matrix.algo}", env=taxi]
    matrix:
      algo: [ppo, dqn]
    floor: -120                     # met
  ppo_minigrid_doorkey:
    train: [algo=ppo, env=minigrid_doorkey]
    floor: 0.35                     # met
  "{matrix.algo}_dmc_cartpole_swingup":
    train: ["algo={matrix.algo}", env=dmc_cartpole_swingup]
    matrix:
      algo: [ppo, sac]
    floor: 350                      # met

  # A random team scores about -1, and one that reaches its goals about 3.9.
  "{matrix.algo}_vmas_navigation":
    train: ["algo={matrix.algo}", env=vmas_navigation]
    matrix:
      algo: [ippo, mappo, iddpg, maddpg, isac, masac, idqn, vdn, qmix]
    floor: 1.5                      # met
  odt_inverted_pendulum:            # from random actions, after which it scores about 30
    train: [algo=odt, env=inverted_pendulum]
    floor: 80                       # met

  # The papers' networks, on datasets that are made on demand: the mean return is -24 on Reacher, where a policy that
  # never moves scores -11.5, and 45 on CartPole. Nothing is published for these data.
  "{matrix.algo}_reacher":
    train: ["algo={matrix.algo}", env=reacher]
    matrix:
      algo: [bc, cql, iql, td3_bc, dt]
    floor: -15                      # untried
  "{matrix.algo}_cartpole":
    train: ["algo={matrix.algo}", env=cartpole, ~tuned]
    matrix:
      algo: [cql, iql]
    floor: 100                      # untried

  mcts_cartpole:
    train: [algo=mcts, env=cartpole]
    floor: 160                      # met
  mcts_frozenlake:
    train: [algo=mcts, env=frozenlake]
    floor: 0.1                      # met; a random policy scores under 0.02
