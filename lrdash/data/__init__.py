"""Conversion of a DataFrame and a `DesignSpec` into a design matrix, and the sample datasets."""
