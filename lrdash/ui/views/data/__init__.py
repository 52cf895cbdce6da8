"""The tabs of the Data page."""
