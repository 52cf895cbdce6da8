"""End-to-end tests that drive Chromium against a server on the loopback interface."""
