"""Plan a release check and carry it out."""
