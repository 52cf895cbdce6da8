"""The tabs of a method's page."""
