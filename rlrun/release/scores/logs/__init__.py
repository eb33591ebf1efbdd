"""Read a series of scores from each kind of log that a script may leave."""
