"""The tabs of the Compare page."""
