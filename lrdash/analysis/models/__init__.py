"""A method's fitted path on one set of rows, in the units of the data."""
