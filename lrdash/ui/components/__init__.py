"""Widgets and display helpers that several views use."""
