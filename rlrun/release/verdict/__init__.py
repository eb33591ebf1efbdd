"""Scores in, verdict out. No files and no processes."""
