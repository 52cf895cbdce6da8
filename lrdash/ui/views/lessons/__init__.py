"""The "How it works" tab of each method: its formulas, an explanation and an interactive chart."""
