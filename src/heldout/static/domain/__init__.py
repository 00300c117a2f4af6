"""The concepts of machine learning that the analyser tracks: rows, provenance, models, scores and choices."""
