"""Run a script with code injected into its Python, and end it once it has shown enough."""
