name: two_step_game
id: pettingzoo/rlrun.envs.two_step_game
