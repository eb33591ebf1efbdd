"""Look at jobs and clean up after them, from any shell."""
