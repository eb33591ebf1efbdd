"""The run folder, metric names, provenance and loggers."""
