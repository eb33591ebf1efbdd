"""Find the commit behind a regression."""
