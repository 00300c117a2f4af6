"""An abstract interpreter for Python. It has no knowledge of machine learning; a `Domain` supplies that."""
