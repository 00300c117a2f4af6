"""The commands with which a project starts its programs, and the configuration files that it ships."""
