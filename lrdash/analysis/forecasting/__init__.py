"""Forecasts by a regression whose intercept drifts. docs/methods.md describes the model."""
