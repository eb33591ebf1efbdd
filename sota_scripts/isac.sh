#!/bin/bash
# Rerun the sota suite's isac cases, with `bash` here or `sbatch` as Slurm arrays. Arguments go to `release-check`.
#SBATCH --job-name=rlrun-isac --cpus-per-task=1 --mem=3G --time=48:00:00 --requeue
exec "${RLRUN:-rlrun}" release-check --tag dev --no-record --suite sota --only 'isac_*' \
  ${SLURM_JOB_PARTITION:+--partition "$SLURM_JOB_PARTITION"} "$@"
