"""The Python package, and everything that gets installed."""
