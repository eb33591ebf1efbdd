"""Stop a run, and go on with it."""
