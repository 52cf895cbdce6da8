"""Benchmarks and stress tests. `python -m benchmarks` runs them; see docs/performance.md."""
