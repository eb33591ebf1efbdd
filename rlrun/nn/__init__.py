"""Networks, estimators, the optimiser and compiling."""
