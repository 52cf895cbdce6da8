"""Assignment of rows to cross-validation folds, and a compact QR factor of each fold."""
