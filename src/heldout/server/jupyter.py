"""The entry point through which jupyter-lsp finds the server."""

import sys

from heldout.server import is_installed

# JupyterLab connects a language to one server, and breaks a tie by name. This name follows `pylsp` and `pyright`,
# so that installing heldout does not take a user's completions away.
SERVER_ID = "python-heldout"


def create_specification(manager: object) -> dict[str, dict[str, object]]:
    specification: dict[str, object] = {
        "version": 2,
        # -P: a module in the working directory must not replace one that the server imports.
        "argv": [sys.executable, "-P", "-m", "heldout", "server"],
        "languages": ["python"],
        "mime_types": ["text/python", "text/x-python", "text/x-ipython"],
        "display_name": "heldout",
        "requires_documents_on_disk": False,
    }
    return {SERVER_ID: specification} if is_installed() else {}
