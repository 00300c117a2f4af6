"""A linter and runtime auditor for data leakage in machine learning."""

TYPE_CHECKING = False  # importing `typing` would slow down every pytest session and every check
if TYPE_CHECKING:
    from heldout.auditing.api import Audit, audit, declare, wrap
    from heldout.auditing.extension import load_ipython_extension, unload_ipython_extension
    from heldout.data_auditing.api import DataAudit, audit_data

__all__ = [
    "Audit",
    "DataAudit",
    "audit",
    "audit_data",
    "declare",
    "load_ipython_extension",
    "unload_ipython_extension",
    "wrap",
]


def __getattr__(name: str) -> object:
    if name not in __all__:
        raise AttributeError(f"module 'heldout' has no attribute {name!r}")
    from importlib import import_module

    if "data" in name.lower():
        return getattr(import_module("heldout.data_auditing.api"), name)
    return getattr(import_module(f"heldout.auditing.{'extension' if 'ipython' in name else 'api'}"), name)
