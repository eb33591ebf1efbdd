"""Find where two commits first compute different numbers, and which changed line causes it."""
