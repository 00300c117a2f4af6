"""The handlers of the protocol's messages."""

import os
from contextlib import suppress
from importlib.metadata import version
from traceback import format_exception
from typing import Any, override

from lsprotocol import types
from pygls.exceptions import JsonRpcContentModified
from pygls.lsp.server import LanguageServer

from heldout.checking.discovery import SKIPPED_DIRECTORIES, SUFFIXES, is_configuration
from heldout.errors import UsageError
from heldout.server.actions import Action, ActionRefused, list_actions
from heldout.server.buffers import get_path
from heldout.server.protocol import Protocol
from heldout.server.scheduler import Scheduler
from heldout.server.session import Session
from heldout.sources.documents import FORMATS

_DOCUMENT_NOTIFICATIONS = (
    types.TEXT_DOCUMENT_DID_OPEN,
    types.TEXT_DOCUMENT_DID_CHANGE,
    types.TEXT_DOCUMENT_DID_SAVE,
    types.TEXT_DOCUMENT_DID_CLOSE,
    types.NOTEBOOK_DOCUMENT_DID_OPEN,
    types.NOTEBOOK_DOCUMENT_DID_CHANGE,
    types.NOTEBOOK_DOCUMENT_DID_CLOSE,
)


class Server(LanguageServer):
    protocol: Protocol
    session: Session
    scheduler: Scheduler

    @override
    def report_server_error(self, error: Exception, source: Any) -> None:
        if not isinstance(error, JsonRpcContentModified):
            self.window_log_message(
                types.LogMessageParams(types.MessageType.Error, "".join(format_exception(error)))
            )


def create_server() -> Server:
    notebooks = types.NotebookDocumentSyncOptions(
        [types.NotebookDocumentFilterWithNotebook("jupyter-notebook")]
    )
    server = Server("heldout", version("heldout"), notebook_document_sync=notebooks, protocol_cls=Protocol)
    server.feature(types.INITIALIZE)(_initialize_session)
    server.feature(types.INITIALIZED)(_watch_files)
    server.feature(types.SHUTDOWN)(_stop_checks)
    for method in _DOCUMENT_NOTIFICATIONS:
        server.feature(method)(_update_documents)
    server.feature(types.WORKSPACE_DID_CHANGE_WATCHED_FILES)(_update_files)
    server.feature(types.TEXT_DOCUMENT_HOVER)(_compute_hover)
    options = types.CodeActionOptions(
        code_action_kinds=[types.CodeActionKind.QuickFix], resolve_provider=True
    )
    server.feature(types.TEXT_DOCUMENT_CODE_ACTION, options)(_list_code_actions)
    server.feature(types.CODE_ACTION_RESOLVE)(_resolve_code_action)
    return server


def _initialize_session(server: Server, params: types.InitializeParams) -> None:
    server.protocol.replace_workspace()
    uri = params.workspace_folders[0].uri if params.workspace_folders else server.workspace.root_uri
    has_root = False
    if root := uri and get_path(uri):
        with suppress(OSError):
            os.chdir(root)  # as for `heldout check`, it is the root of files that have no settings
            has_root = True
    # Without a root, the cache would be written to whichever directory the editor was started in.
    server.session = Session(server.workspace.position_codec, use_cache=has_root)
    server.scheduler = Scheduler(server, server.session)


def _watch_files(server: Server, params: types.InitializedParams) -> None:
    workspace = server.client_capabilities.workspace
    if (
        workspace
        and workspace.did_change_watched_files
        and workspace.did_change_watched_files.dynamic_registration
    ):
        options = types.DidChangeWatchedFilesRegistrationOptions([types.FileSystemWatcher("**/*")])
        registration = types.Registration("files", types.WORKSPACE_DID_CHANGE_WATCHED_FILES, options)
        server.client_register_capability(types.RegistrationParams([registration]))


def _stop_checks(server: Server, params: None) -> None:
    server.scheduler.cancel_tasks()


def _update_documents(server: Server, params: object) -> None:
    server.scheduler.schedule_update()


def _update_files(server: Server, params: types.DidChangeWatchedFilesParams) -> None:
    if any(_is_relevant(server, event) for event in params.changes):
        server.scheduler.schedule_update()


def _is_relevant(server: Server, event: types.FileEvent) -> bool:
    """A training run may write logs and metrics all the time, and must not keep cancelling the checks."""
    path = get_path(event.uri)
    if not path or not SKIPPED_DIRECTORIES.isdisjoint(path.parts):
        return False
    if path.suffix in (*SUFFIXES, ".toml") or any(
        result.depends_on(path) for result in server.scheduler.results.values()
    ):
        return True
    return is_configuration(path) and (
        event.type != types.FileChangeType.Changed or path.suffix not in FORMATS
    )


async def _compute_hover(server: Server, params: types.HoverParams) -> types.Hover | None:
    uri = params.text_document.uri
    if not (path := server.scheduler.find_program(uri)):
        return None
    try:
        return await server.scheduler.run_request(
            lambda: server.session.describe_position(path, uri, params.position)
        )
    except UsageError:  # a diagnostic reports the settings
        return None
    except Exception as error:  # an error response would be a popup at each move of the pointer
        server.scheduler.log_error("".join(format_exception(error)))
        return None


async def _list_code_actions(server: Server, params: types.CodeActionParams) -> list[types.CodeAction]:
    kinds = params.context.only
    if kinds is not None and not {"", types.CodeActionKind.QuickFix.value}.intersection(kinds):
        return []
    uri, selection = params.text_document.uri, params.range
    code_actions = []
    for diagnostic, action in await _find_actions(server, uri):
        if (
            diagnostic.range.start.line <= selection.end.line
            and selection.start.line <= diagnostic.range.end.line
        ):
            code_action = types.CodeAction(
                action.title, types.CodeActionKind.QuickFix, [diagnostic], data=[uri, action.key]
            )
            with suppress(ActionRefused):
                if not _can_resolve_edits(server):
                    code_action.edit = await _compute_edit(server, action)
                code_actions.append(code_action)
    return code_actions


async def _resolve_code_action(server: Server, code_action: types.CodeAction) -> types.CodeAction:
    uri, key = code_action.data or ("", "")
    action = next((action for _, action in await _find_actions(server, uri) if action.key == key), None)
    if action is None:
        raise JsonRpcContentModified("The finding has changed since this action was offered.")
    try:
        code_action.edit = await _compute_edit(server, action)
    except ActionRefused as refusal:
        server.window_show_message(types.ShowMessageParams(types.MessageType.Warning, f"heldout: {refusal}"))
    return code_action


async def _find_actions(server: Server, uri: str) -> list[tuple[types.Diagnostic, Action]]:
    if server.scheduler.find_program(uri):
        await server.scheduler.wait_until_updated()
    path = server.scheduler.find_program(uri)
    result = server.scheduler.results.get(path) if path else None
    if not path or not result or result.is_half_typed:
        return []
    annotations = (annotation for annotation in result.annotations if annotation.uri == uri)
    return [(one.diagnostic, action) for one in annotations for action in list_actions(one, path)]


async def _compute_edit(server: Server, action: Action) -> types.WorkspaceEdit:
    edits = await server.scheduler.run_request(lambda: server.session.compute_edits(action))
    workspace = server.client_capabilities.workspace
    if workspace and workspace.workspace_edit and workspace.workspace_edit.document_changes:
        return types.WorkspaceEdit(document_changes=edits)
    return types.WorkspaceEdit(
        {
            edit.text_document.uri: [one for one in edit.edits if isinstance(one, types.TextEdit)]
            for edit in edits
        }
    )


def _can_resolve_edits(server: Server) -> bool:
    """A fix is confirmed by another analysis, so it is computed when it is chosen, if the client allows that."""
    text_document = server.client_capabilities.text_document
    support = text_document and text_document.code_action and text_document.code_action.resolve_support
    return bool(support and "edit" in support.properties)
