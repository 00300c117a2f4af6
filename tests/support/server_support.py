"""A client that edits one project, on top of pytest-lsp's."""

import asyncio
import sys

from lsprotocol import types
from pygls.uris import to_fs_path
from pytest_lsp import ClientServerConfig, client_capabilities

TIMEOUT_SECONDS = 60
SERVER_COMMAND = [sys.executable, "-m", "heldout", "server"]


async def start_client(root, capabilities=None, environment=None):
    client = await ClientServerConfig(SERVER_COMMAND, server_env=environment).start()
    client.registrations = []
    client.feature(types.CLIENT_REGISTER_CAPABILITY)(
        lambda params: client.registrations.extend(params.registrations)
    )
    capabilities = capabilities or client_capabilities("visual-studio-code")
    result = await client.initialize_session(types.InitializeParams(capabilities, root_uri=root.as_uri()))
    assert result.capabilities.code_action_provider.resolve_provider  # `Editor.apply_action` relies on it
    return client


async def stop_client(client):
    await client.shutdown_session()
    await client.stop()


async def wait_until(predicate, describe_state=lambda: ""):
    try:
        async with asyncio.timeout(TIMEOUT_SECONDS):
            while not predicate():
                await asyncio.sleep(0.005)
    except TimeoutError:
        raise AssertionError(f"timed out: {describe_state()}") from None


def create_range(line, character, end_line=None, end_character=None):
    start = types.Position(line, character)
    return types.Range(start, start if end_line is None else types.Position(end_line, end_character))


class Editor:
    """A document is named by its path in `root`, a cell by `NOTEBOOK#ID`, and any other by its URI."""

    def __init__(self, client, root):
        self.client, self.root = client, root
        self.texts, self._notebooks, self._version = {}, [], 0

    def get_uri(self, name):
        path, _, cell_id = name.partition("#")
        uri = name if ":" in name else (self.root / path).as_uri()
        return uri.replace("file:", "vscode-notebook-cell:") + f"#{cell_id}" if cell_id else uri

    def _create_item(self, name, text, language_id="python"):
        self.texts[name] = text
        return types.TextDocumentItem(self.get_uri(name), language_id, 0, text)

    def _create_cell(self, name, text):
        is_markdown = text.startswith("## ")
        kind = types.NotebookCellKind.Markup if is_markdown else types.NotebookCellKind.Code
        item = self._create_item(name, text, "markdown" if is_markdown else "python")
        return types.NotebookCell(kind, item.uri), item

    def open_file(self, name, text=None, language_id="python"):
        item = self._create_item(name, (self.root / name).read_text() if text is None else text, language_id)
        self.client.text_document_did_open(types.DidOpenTextDocumentParams(item))

    def open_notebook(self, name, **texts):
        """A text that starts with `## ` is Markdown."""
        cells, items = zip(
            *(self._create_cell(f"{name}#{key}", text) for key, text in texts.items()), strict=True
        )
        self._notebooks.append(name)
        notebook = types.NotebookDocument(self.get_uri(name), "jupyter-notebook", 0, cells)
        self.client.notebook_document_did_open(types.DidOpenNotebookDocumentParams(notebook, items))

    def splice_cells(self, notebook, index, deleted=(), **texts):
        pairs = [self._create_cell(f"{notebook}#{key}", text) for key, text in texts.items()]
        array = types.NotebookCellArrayChange(index, len(deleted), [cell for cell, _ in pairs])
        closed = [types.TextDocumentIdentifier(self.get_uri(f"{notebook}#{key}")) for key in deleted]
        structure = types.NotebookDocumentCellChangeStructure(array, [item for _, item in pairs], closed)
        self._change_notebook(notebook, structure=structure)

    def _change_notebook(self, name, **changes):
        identifier = types.VersionedNotebookDocumentIdentifier(self._version, self.get_uri(name))
        event = types.NotebookDocumentChangeEvent(cells=types.NotebookDocumentCellChanges(**changes))
        self.client.notebook_document_did_change(types.DidChangeNotebookDocumentParams(identifier, event))

    def change_text(self, name, text, span=None):
        """Replace `span`, or the whole text. The diagnostics of `name` are forgotten until new ones arrive."""
        self._version += 1
        self.texts[name] = None if span else text
        self.client.diagnostics.pop(self.get_uri(name), None)
        identifier = types.VersionedTextDocumentIdentifier(self._version, self.get_uri(name))
        change = (
            types.TextDocumentContentChangePartial(span, text)
            if span
            else types.TextDocumentContentChangeWholeDocument(text)
        )
        if "#" in name:
            content = types.NotebookDocumentCellContentChanges(identifier, [change])
            self._change_notebook(name.partition("#")[0], text_content=[content])
        else:
            self.client.text_document_did_change(types.DidChangeTextDocumentParams(identifier, [change]))

    def write_file(self, name, text):
        (self.root / name).write_text(text)
        event = types.FileEvent(self.get_uri(name), types.FileChangeType.Changed)
        self.client.workspace_did_change_watched_files(types.DidChangeWatchedFilesParams([event]))

    def close_file(self, name):
        del self.texts[name]
        identifier = types.TextDocumentIdentifier(self.get_uri(name))
        self.client.text_document_did_close(types.DidCloseTextDocumentParams(identifier))

    def close_all(self):
        for name in self._notebooks:
            identifier = types.NotebookDocumentIdentifier(self.get_uri(name))
            self.client.notebook_document_did_close(types.DidCloseNotebookDocumentParams(identifier, []))
        for name in list(self.texts):
            self.close_file(name)

    async def wait_for_diagnostics(self, name):
        """Return the first that were published since `name` was opened or changed."""
        await wait_until(
            lambda: self.get_uri(name) in self.client.diagnostics, lambda: self.client.log_messages
        )
        return self.client.diagnostics[self.get_uri(name)]

    async def wait_for_codes(self, name, *expected):
        diagnostics, uri = self.client.diagnostics, self.get_uri(name)
        await wait_until(
            lambda: uri in diagnostics and tuple(one.code for one in diagnostics[uri]) == expected,
            lambda: (diagnostics.get(uri), self.client.log_messages),
        )
        return diagnostics[uri]

    async def get_hover_text(self, name, fragment):
        """Return the text for the start of the first occurrence of `fragment`."""
        lines = self.texts[name][: self.texts[name].index(fragment)].split("\n")
        position = types.Position(len(lines) - 1, len(lines[-1].encode("utf-16-le")) // 2)
        params = types.HoverParams(types.TextDocumentIdentifier(self.get_uri(name)), position)
        hover = await self.client.text_document_hover_async(params)
        return hover and hover.contents.value

    async def list_actions(self, name, line):
        identifier = types.TextDocumentIdentifier(self.get_uri(name))
        params = types.CodeActionParams(identifier, create_range(line, 0), types.CodeActionContext([]))
        return await self.client.text_document_code_action_async(params)

    async def apply_action(self, name, line, title):
        """Apply the edits to the open documents, and to closed files on disk."""
        (action,) = [action for action in await self.list_actions(name, line) if title in action.title]
        edit = action.edit or (await self.client.code_action_resolve_async(action)).edit
        changes = edit.changes or {change.text_document.uri: change.edits for change in edit.document_changes}
        open_names = {self.get_uri(name): name for name in self.texts}
        for uri, edits in changes.items():
            if uri in open_names:
                self.change_text(open_names[uri], apply_edits(self.texts[open_names[uri]], edits))
            else:
                path = self.root / to_fs_path(uri)
                self.write_file(str(path), apply_edits(path.read_text(), edits))


def apply_edits(text, edits):
    lines = [line + "\n" for line in text.split("\n")]

    def get_offset(position):
        prefix = lines[position.line].encode("utf-16-le")[: 2 * position.character].decode("utf-16-le")
        return len("".join(lines[: position.line]) + prefix)

    for edit in reversed(edits):
        text = text[: get_offset(edit.range.start)] + edit.new_text + text[get_offset(edit.range.end) :]
    return text
