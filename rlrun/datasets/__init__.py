"""Offline datasets: read, write, check, summarise and film them."""
