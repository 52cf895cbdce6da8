"""Plotly charts of the data and of fitted models."""
