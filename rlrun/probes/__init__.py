"""Judge a learner by its actions in tiny environments whose right answers are known."""
