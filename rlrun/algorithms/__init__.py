"""One module an algorithm: its settings, `act` and `update`."""
