"""Networks, estimators, losses, the optimiser and compiling."""
