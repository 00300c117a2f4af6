"""Detectors of leaks in data, for `heldout data` and `heldout run` alike. They need only NumPy."""
