"""Steps before the design matrix: derived columns, filters, row selection and column encoders."""
