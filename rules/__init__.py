"""The catalogue: a directory for each rule, and the library models."""
