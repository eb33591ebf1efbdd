name: dmc_cartpole_swingup
id: dm_control/cartpole_swingup
