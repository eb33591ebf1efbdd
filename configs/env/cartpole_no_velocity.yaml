name: cartpole_no_velocity
id: rlrun.envs.tasks:CartPoleNoVelocity-v1
