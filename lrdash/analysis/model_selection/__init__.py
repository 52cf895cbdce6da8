"""Choice between models: method comparison, suggested terms and nested F tests."""
