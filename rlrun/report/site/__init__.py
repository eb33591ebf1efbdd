"""The static site of all releases."""
