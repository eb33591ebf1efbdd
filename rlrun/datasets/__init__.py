"""Offline datasets: read, write, check and summarise them, and record videos of them."""
