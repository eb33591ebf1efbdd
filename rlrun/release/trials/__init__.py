"""Run one seed of one case in one release, and read its result."""
