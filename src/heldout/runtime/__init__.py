"""The runtime recorder: intercept a program's library calls, and build a trace of its rows.

`integrations` appends records of fingerprints while the program runs; `replay` converts them to a trace.
NumPy is not imported before the first watched call, because programs configure its thread count first.
"""

from heldout.runtime.instrumentation.integration import Instrumenter, Integration

__all__ = ["Instrumenter", "Integration"]
