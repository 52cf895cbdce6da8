"""Where data and settings come from: samples, uploads, saved files and links."""
