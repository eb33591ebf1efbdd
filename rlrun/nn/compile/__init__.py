"""Make a function fast without changing it."""
