"""Run jobs on Slurm, as job arrays submitted through submitit."""
