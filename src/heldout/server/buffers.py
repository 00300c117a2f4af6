"""Immutable copies of the documents that are open in the editor."""

import json
import tokenize
from collections.abc import Iterator, Mapping
from io import BytesIO
from pathlib import Path
from typing import Any, NamedTuple

from lsprotocol import types
from pygls.uris import to_fs_path, uri_scheme, urlparse
from pygls.workspace import TextDocument, Workspace

from heldout.checking.discovery import is_configuration
from heldout.settings import absolute

JUPYTER_DIRECTORY = ".virtual_documents"  # mirrors the project in the URIs of JupyterLab
NOTEBOOK_SUFFIX = ".ipynb"


class Cell(NamedTuple):
    """One text document: a cell of a notebook, or a whole file."""

    uri: str
    version: int | None
    text: str
    tags: Any = None


class Buffer(NamedTuple):
    path: Path
    cells: Mapping[int | None, Cell]  # by number, as in `Location`; of a notebook, only those of Python
    is_python: bool = True

    def encode_content(self) -> bytes:
        """Return the content as the file would hold it."""
        if None in self.cells:
            return _encode_script(self.cells[None].text)
        cells = [
            {"cell_type": "code", "metadata": {"tags": cell.tags}, "source": cell.text}
            if (cell := self.cells.get(number))
            else {"cell_type": "raw"}
            for number in range(1, max(filter(None, self.cells), default=0) + 1)
        ]
        return json.dumps({"cells": cells}).encode()


def _encode_script(text: str) -> bytes:
    data = text.encode(errors="replace")
    try:
        encoding, _ = tokenize.detect_encoding(BytesIO(data).readline)
        return text.removeprefix("\ufeff").encode(encoding, errors="replace")
    except SyntaxError, LookupError, UnicodeError:  # the check reports the declaration
        return data


def get_path(uri: str) -> Path | None:
    """Return None for a URI that is no working copy, such as that of a git revision."""
    if uri_scheme(uri) == "untitled":
        return absolute(Path(urlparse(uri)[2]).name)
    if not (path := to_fs_path(uri)):
        return None
    return absolute(Path(*(part for part in Path(path).parts if part != JUPYTER_DIRECTORY)))


def list_buffers(workspace: Workspace) -> Iterator[Buffer]:
    for document in workspace.text_documents.values():
        if (path := get_path(document.uri)) and not workspace.get_notebook_document(cell_uri=document.uri):
            is_python = _is_python(document) and not is_configuration(path)
            # JupyterLab and Jupytext send the joined code of a notebook as one document.
            number = 1 if is_python and path.suffix == NOTEBOOK_SUFFIX else None
            yield Buffer(path, {number: Cell(document.uri, document.version, document.source)}, is_python)
    for notebook in workspace.notebook_documents.values():
        if path := get_path(notebook.uri):
            name = path.name.removesuffix(NOTEBOOK_SUFFIX) + NOTEBOOK_SUFFIX
            yield Buffer(path.with_name(name), dict(_list_cells(workspace, notebook)))


def _list_cells(workspace: Workspace, notebook: types.NotebookDocument) -> Iterator[tuple[int | None, Cell]]:
    for number, cell in enumerate(notebook.cells, 1):
        document = workspace.get_text_document(cell.document)
        if cell.kind == types.NotebookCellKind.Code and _is_python(document):
            match cell.metadata:
                case {"metadata": {"tags": tags}} | {"tags": tags}:
                    pass
                case _:
                    tags = None
            yield number, Cell(document.uri, document.version, document.source, tags)


def _is_python(document: TextDocument) -> bool:
    return "python" in (document.language_id or "") or document.path.endswith(".py")
