"""Turn experience into batches."""
