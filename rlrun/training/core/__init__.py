"""One step of training: collect a rollout, and learn from it."""
