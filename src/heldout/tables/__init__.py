"""Table adapters, row fingerprints and duplicate statistics. No module here has global state."""
