"""Write a run's policy as one file that needs no rlrun, and check the file against the policy."""
