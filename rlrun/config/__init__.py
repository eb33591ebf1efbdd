"""Compose Hydra configs and check them into frozen settings."""
