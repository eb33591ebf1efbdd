"""Suites, statistics, verdicts, records and bisection."""
