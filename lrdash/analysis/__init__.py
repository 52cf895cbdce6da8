"""Model fitting, cross-validation, inference, prediction and model inspection."""
