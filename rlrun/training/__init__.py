"""The one loop, with its collector, evaluation and checkpoints."""
