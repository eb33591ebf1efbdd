"""Snapshot code, run jobs in a local pool or on Slurm, and say what state they are in."""
