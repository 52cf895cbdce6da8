"""The search for logs, splines, seasons and interactions, and the optimism that it causes."""
