"""Corrections to pygls."""

import re
from collections.abc import Sequence
from typing import Any, override

from pygls.protocol import LanguageServerProtocol
from pygls.workspace import TextDocument, Workspace

_LINE = re.compile(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+")


def split_lines(text: str) -> list[str]:
    """Return the lines with their ends. Unlike `str.splitlines`, the protocol ends none at a form feed or U+2028."""
    lines = _LINE.findall(text)
    return lines if lines and not lines[-1].endswith(("\r", "\n")) else [*lines, ""]


class _TextDocument(TextDocument):
    @property
    @override
    def lines(self) -> Sequence[str]:
        return split_lines(self.source)


class _Workspace(Workspace):
    @override
    def _create_text_document(
        self,
        doc_uri: str,
        source: str | None = None,
        version: int | None = None,
        language_id: str | None = None,
    ) -> TextDocument:
        return _TextDocument(doc_uri, source, version, language_id, position_codec=self.position_codec)


class Protocol(LanguageServerProtocol):
    def replace_workspace(self) -> None:
        """Call this during `initialize`, so that incremental changes apply to the lines that the client means."""
        self._workspace = _Workspace(
            self.workspace.root_uri, position_encoding=self.workspace.position_encoding
        )

    @override
    def _handle_notification(self, method_name: str, params: Any) -> None:
        """pygls keeps the finished future of each notification, which is one for each keystroke."""
        known_ids = set(self._request_futures)
        super()._handle_notification(method_name, params)
        for message_id in self._request_futures.keys() - known_ids:
            if self._request_futures[message_id].done():
                del self._request_futures[message_id]
