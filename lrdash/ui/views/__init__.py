"""The contents of each page. The scripts in `pages/` assemble these."""
