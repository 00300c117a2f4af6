"""Models of the builtins and the standard library. A model returns None to leave the call to the domain."""
