"""Helpers with no knowledge of regression: arrays, validation, formatting, limits and threading."""
