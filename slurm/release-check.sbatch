#!/bin/bash
# Run a release check as a Slurm job, for a cron job or a CI runner that can only call sbatch. From the repository:
#
#   sbatch slurm/release-check.sbatch --tag v0.4 --suite sota
#
# The arguments are those of `rlrun release-check`. This job needs no GPU: it submits the runs as arrays, waits, and
# ends with the check's exit code. The runs go to this job's partition unless the arguments choose a launcher.
# It reads the code when it starts, so name a git tag or --ref. From a shell, `release-check --detach` is simpler.
#
#SBATCH --job-name=rlrun-release-check
#SBATCH --output=slurm-%j.out
#SBATCH --open-mode=append
#SBATCH --cpus-per-task=1
#SBATCH --mem=3G
#SBATCH --time=24:00:00
#SBATCH --export=ALL
# Started again, the check reuses its finished runs and attaches to the live ones.
#SBATCH --requeue
set -euo pipefail

# The program: $RLRUN, else the repository's own environment, else the one on the PATH.
program=${RLRUN:-$(command -v .venv/bin/rlrun || echo rlrun)}

launcher=(--partition "$SLURM_JOB_PARTITION")
for argument in "$@"; do
  case $argument in --partition | --partition=* | launcher=*) launcher=() ;; esac
done

exec "$program" release-check "${launcher[@]}" "$@"
