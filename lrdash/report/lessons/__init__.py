"""The explanatory charts and animations of the "How it works" tabs."""
