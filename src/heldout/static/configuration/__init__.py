"""Models of the libraries through which a program gets its configuration."""
