#!/bin/bash
# Rerun the sota suite's td3_bc cases, with `bash` here or `sbatch` as Slurm arrays. Arguments go to `release-check`.
#SBATCH --job-name=rlrun-td3_bc --cpus-per-task=1 --mem=3G --time=48:00:00 --requeue
exec "${RLRUN:-rlrun}" release-check --tag dev --no-record --suite sota --only 'td3_bc_*' \
  ${SLURM_JOB_PARTITION:+--partition "$SLURM_JOB_PARTITION"} "$@"
