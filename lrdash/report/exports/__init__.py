"""Downloadable files. Every format escapes the user's text, so none runs as code or markup."""
