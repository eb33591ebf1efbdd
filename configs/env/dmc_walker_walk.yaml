name: dmc_walker_walk
id: dm_control/walker_walk
