"""Frameworks that call the user's functions, or pass data and scores between them."""
