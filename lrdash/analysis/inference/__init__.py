"""Standard errors and hypothesis tests for least squares, and tests on residuals."""
