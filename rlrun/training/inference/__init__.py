"""Use a policy without training it."""
