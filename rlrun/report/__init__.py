"""Draw records and runs as tables, plots and pages."""
