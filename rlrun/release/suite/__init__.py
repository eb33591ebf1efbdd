"""Read and check a suite file."""
