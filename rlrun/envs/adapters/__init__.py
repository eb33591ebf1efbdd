"""One `Simulator` for each library of environments."""
