"""Run reinforcement-learning experiments, and check releases for regressions."""

__version__ = "0.1.0"
