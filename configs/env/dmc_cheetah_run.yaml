name: dmc_cheetah_run
id: dm_control/cheetah_run
