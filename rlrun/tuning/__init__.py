"""Rank the settings of a sweep, and search for good ones."""
