"""Read scores from what other programs wrote."""
