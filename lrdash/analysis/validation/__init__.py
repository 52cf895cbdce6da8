"""Cross-validation of a fitted path, and comparison of cross-validated errors."""
