"""Observe neural networks: which rows their weights have learned from, and which rows they are applied to."""
