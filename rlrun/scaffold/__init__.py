"""Write a first suite and a CI workflow for a repository, and try the suite."""
