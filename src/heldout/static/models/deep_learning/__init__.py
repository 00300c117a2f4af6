"""Models of deep-learning libraries that need more than a table. Each is loaded when its library is imported."""
