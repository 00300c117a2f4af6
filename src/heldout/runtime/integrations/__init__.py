"""Library-specific knowledge: which callables to hook, and the handlers that record their calls."""
