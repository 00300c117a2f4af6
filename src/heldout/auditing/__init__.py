"""Audit a run: join its trace with the static analysis of the code that ran, run the rules, and estimate costs."""
