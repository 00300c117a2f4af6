"""Read two data sets, and compare them with the detectors. The result is a trace."""
