"""The regression methods, one module each. A solver takes arrays and returns a path of models."""
