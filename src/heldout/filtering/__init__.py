"""Decide which findings are reported: rule selection, ignore comments and the baseline."""
