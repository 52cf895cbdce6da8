"""The design matrix: terms, their encoding, and the same encoding applied to new rows."""
