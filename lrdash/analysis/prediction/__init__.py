"""Predictions for new rows, prediction intervals and inverse prediction (calibration)."""
