"""Convert the recorder's entries to a trace, by matching the fingerprints of rows between tables."""
