"""Interpretation of a fitted model: effects, importance and residual diagnostics."""
