"""Matrix factorizations and solvers that several methods share."""
