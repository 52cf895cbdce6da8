"""One module per suite. Each has a `run_suite(is_smoke_test)` that prints its results."""
