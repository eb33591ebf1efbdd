"""Time micro-benchmarks, and judge them against another commit."""
