"""What a machine or a partition has for rlrun, and whether it works."""
