name: homing
id: pettingzoo/rlrun.envs.homing
