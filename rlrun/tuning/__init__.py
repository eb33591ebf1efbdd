"""Compare the settings of a sweep."""
