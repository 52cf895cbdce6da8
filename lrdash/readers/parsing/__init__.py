"""Parsing of cell text, type inference per column, and conversion to typed values."""
