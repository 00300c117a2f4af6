"""When the open documents are checked, and what is published."""

import asyncio
from collections.abc import Callable, Collection
from contextlib import suppress
from pathlib import Path
from traceback import format_exc
from typing import Any

from lsprotocol import types
from pygls.lsp.server import LanguageServer

from heldout.server.buffers import Buffer, list_buffers
from heldout.server.session import Result, Session
from heldout.server.worker import Worker
from heldout.sources import INSTALLED_DIRECTORIES

DEBOUNCE_SECONDS = 0.02
SEARCH_DELAY_SECONDS = 0.3  # without an edit, before the search of the project
OPEN_TIMEOUT_SECONDS = 2  # of the search for a new document, after which it is first checked alone


class Scheduler:
    """After an edit it checks the edited files, then the other open ones, then those with all their importers."""

    def __init__(self, server: LanguageServer, session: Session) -> None:
        self._server, self._session, self._worker = server, session, Worker()
        self.buffers: dict[Path, Buffer] = {}
        self.results: dict[Path, Result] = {}
        self._edited_paths: set[Path] = set()  # that have no result for their current text
        self._is_updated = asyncio.Event()
        self._update_task: asyncio.Task[None] | None = None
        self._search_task: asyncio.Task[None] | None = None
        self._requests: set[asyncio.Task[Any]] = set()
        self._published: dict[str, tuple[int | None, list[types.Diagnostic]]] = {}
        self._logged_errors: set[str] = set()

    def schedule_update(self) -> None:
        """Cancel the work in progress, which a change to a buffer or a file has made stale."""
        previous, self.buffers = self.buffers, {one.path: one for one in list_buffers(self._server.workspace)}
        paths = set(self._list_programs())
        self._edited_paths = {
            path for path in paths if path in self._edited_paths or previous.get(path) != self.buffers[path]
        }
        self.results = {path: result for path, result in self.results.items() if path in paths}
        open_uris = {cell.uri for path in paths for cell in self.buffers[path].cells.values()}
        for uri in self._published.keys() - open_uris:
            del self._published[uri]
            self._server.text_document_publish_diagnostics(types.PublishDiagnosticsParams(uri, []))
        for request in self._requests if self.buffers != previous else ():
            request.cancel()
        self.cancel_tasks()
        self._is_updated.clear()
        self._update_task = asyncio.create_task(self._update_diagnostics())

    def cancel_tasks(self) -> None:
        for task in filter(None, (self._update_task, self._search_task)):
            task.cancel()
        self._search_task = None

    async def wait_until_updated(self) -> None:
        while not self._is_updated.is_set():
            await self._is_updated.wait()

    async def run_request[T](self, function: Callable[[], T]) -> T:
        """Run `function` on the current buffers, ahead of a search. An edit cancels it."""
        if self._search_task and self._search_task.cancel():
            self._search_task = asyncio.create_task(self._search_projects())
        request = asyncio.create_task(self._run_in_worker(function))
        self._requests.add(request)
        request.add_done_callback(self._requests.discard)
        return await request

    def log_error(self, message: str) -> None:
        """Once, since the error would recur at each keystroke."""
        if message not in self._logged_errors:
            self._logged_errors.add(message)
            self._server.window_log_message(types.LogMessageParams(types.MessageType.Error, message))

    def _list_programs(self) -> list[Path]:
        """A library that the user has only navigated to is not checked."""
        return [
            path
            for path, buffer in self.buffers.items()
            if buffer.is_python and set(path.parts).isdisjoint(INSTALLED_DIRECTORIES)
        ]

    async def _run_in_worker[T](self, function: Callable[[], T]) -> T:
        buffers = list(self.buffers.values())
        return await self._worker.run_function(lambda: self._session.run_with_buffers(buffers, function))

    async def _update_diagnostics(self) -> None:
        await asyncio.sleep(DEBOUNCE_SECONDS)
        paths = self._list_programs()
        others = [path for path in paths if path not in self._edited_paths]
        # Alone, a module would briefly show hints and findings that its callers and later stages clear.
        with suppress(TimeoutError):
            async with asyncio.timeout(OPEN_TIMEOUT_SECONDS):
                await self._check_paths(
                    [path for path in paths if path not in self.results], searches_project=True
                )
        await self._check_paths(sorted(self._edited_paths), searches_project=False)
        await self._check_paths(others, searches_project=False)
        self._is_updated.set()
        self._search_task = asyncio.create_task(self._search_projects())

    async def _search_projects(self) -> None:
        await asyncio.sleep(SEARCH_DELAY_SECONDS)
        await self._check_paths(self._list_programs(), searches_project=True)

    async def _check_paths(self, paths: Collection[Path], searches_project: bool) -> None:
        if not paths:
            return
        try:
            results = await self._run_in_worker(
                lambda: self._session.check_documents(paths, searches_project)
            )
        except Exception:
            self.log_error(format_exc())
            return
        for path in paths:
            result = self.results[path] = results.get(path, Result())
            self._edited_paths.discard(path)
            for error in result.errors:
                self.log_error(error)
            self._publish_result(self.buffers[path], result)

    def _publish_result(self, buffer: Buffer, result: Result) -> None:
        for cell in buffer.cells.values():
            diagnostics = [one.diagnostic for one in result.annotations if one.uri == cell.uri]
            if self._published.get(cell.uri) != (cell.version, diagnostics):
                self._published[cell.uri] = cell.version, diagnostics
                params = types.PublishDiagnosticsParams(cell.uri, diagnostics, cell.version)
                self._server.text_document_publish_diagnostics(params)

    def find_program(self, uri: str) -> Path | None:
        """Return the script or notebook that the text document `uri` belongs to."""
        paths = self._list_programs()
        return next(
            (path for path in paths if any(cell.uri == uri for cell in self.buffers[path].cells.values())),
            None,
        )
