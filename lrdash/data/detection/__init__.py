"""Defaults inferred from a table: the target, the predictors and the dependence between rows."""
