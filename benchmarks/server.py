"""Time the language server's diagnostics against a cold `heldout check`, and watch its memory over many edits.

python benchmarks/server.py [--modules 500] [--edits 1000]
python benchmarks/server.py --project DIRECTORY --file train.py --file utils.py

It needs the `server` extra and psutil.
"""

import argparse
import asyncio
import itertools
import statistics
import sys
import tempfile
import time
from pathlib import Path

import psutil
from inputs import package_modules
from lsprotocol import types
from pygls.lsp.client import LanguageClient
from timing import compare

HELDOUT = Path(sys.executable).with_name("heldout")
TIMED_EDIT_COUNT = 15
PAUSE_SECONDS = 0.5  # between timed edits, so that each interrupts a search of the project
MEMORY_SAMPLE_COUNT = 10


class Editor:
    def __init__(self, client: LanguageClient) -> None:
        self._client, self._versions = client, itertools.count(1)
        self._published: asyncio.Queue[types.PublishDiagnosticsParams] = asyncio.Queue()
        client.feature(types.TEXT_DOCUMENT_PUBLISH_DIAGNOSTICS)(
            lambda params: self._published.put_nowait(params)
        )

    async def start_server(self, root: Path) -> None:
        await self._client.start_io(str(HELDOUT), "server")
        await self._client.initialize_async(
            types.InitializeParams(types.ClientCapabilities(), root_uri=root.as_uri())
        )
        (self.server,) = psutil.Process().children()

    async def open_file(self, file: Path) -> list[types.Diagnostic]:
        item = types.TextDocumentItem(file.as_uri(), "python", 0, file.read_text())
        self._client.text_document_did_open(types.DidOpenTextDocumentParams(item))
        await self._wait_for_version(file, 0)
        await self.wait_until_idle()
        return await self.edit_file(file)

    def close_file(self, file: Path) -> None:
        identifier = types.TextDocumentIdentifier(file.as_uri())
        self._client.text_document_did_close(types.DidCloseTextDocumentParams(identifier))

    async def edit_file(self, file: Path) -> list[types.Diagnostic]:
        """Append a statement that no earlier version had, so that no cache entry matches."""
        version = next(self._versions)
        identifier = types.VersionedTextDocumentIdentifier(version, file.as_uri())
        change = types.TextDocumentContentChangeWholeDocument(
            f"{file.read_text()}\nedit_{version} = {version}\n"
        )
        self._client.text_document_did_change(types.DidChangeTextDocumentParams(identifier, [change]))
        return await self._wait_for_version(file, version)

    async def wait_until_idle(self) -> None:
        self.server.cpu_percent()
        await asyncio.sleep(PAUSE_SECONDS)
        while self.server.cpu_percent():
            await asyncio.sleep(PAUSE_SECONDS)

    async def _wait_for_version(self, file: Path, version: int) -> list[types.Diagnostic]:
        while ((params := await self._published.get()).uri, params.version) != (file.as_uri(), version):
            pass
        return list(params.diagnostics)


async def measure_latency(editor: Editor, file: Path, cold_seconds: float) -> None:
    codes = [diagnostic.code for diagnostic in await editor.open_file(file)]
    durations = []
    for _ in range(TIMED_EDIT_COUNT):
        await asyncio.sleep(PAUSE_SECONDS)
        start = time.perf_counter()
        diagnostics = await editor.edit_file(file)
        durations.append(time.perf_counter() - start)
        assert [diagnostic.code for diagnostic in diagnostics] == codes
    editor.close_file(file)
    median, slowest = statistics.median(durations), max(durations)
    print(
        f"{file.name} ({len(codes)} diagnostics): median {median:.3f} s, {median / cold_seconds:.3f} of a cold check;"
        f" slowest {slowest:.3f} s, {slowest / cold_seconds:.3f}"
    )


async def measure_memory(editor: Editor, files: list[Path], edit_count: int) -> None:
    for file in files:
        await editor.open_file(file)
    for number, file in zip(range(1, edit_count + 1), itertools.cycle(files), strict=False):
        await editor.edit_file(file)
        if number % max(edit_count // MEMORY_SAMPLE_COUNT, 1) == 0:
            await editor.wait_until_idle()  # so that the edits include whole searches
            print(f"after {number:,} edits: {editor.server.memory_info().rss / 1e6:.1f} MB")


async def measure_project(root: Path, names: list[str], edit_count: int, run_count: int) -> None:
    cold = compare({"cold": [HELDOUT, "check", "--no-cache", "--exit-zero"]}, root, run_count)["cold"]
    print(f"cold check: {cold}")
    client, files = LanguageClient("benchmark", "1"), [root / name for name in names]
    editor = Editor(client)
    await editor.start_server(root)
    for file in files:
        await measure_latency(editor, file, cold.wall)
    if edit_count:
        await measure_memory(editor, files, edit_count)
    await client.shutdown_async(None)
    client.exit(None)
    await client.stop()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--modules", type=int, default=500, help="of the generated package")
    parser.add_argument("--edits", type=int, default=1000, help="over which memory is watched")
    parser.add_argument("--runs", type=int, default=3, help="of the cold check")
    parser.add_argument("--project", type=Path, help="use this project; only its cache is written")
    parser.add_argument("--file", action="append", default=[], help="a file of --project to edit")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory:
        root, names = (args.project or Path(directory)).resolve(), args.file
        if not args.project:
            package_modules(root, args.modules)
            (root / "heldout.toml").touch()
            # A program that nothing imports, and the helper that every module depends on.
            names = [f"package/m{args.modules - 1}.py", "package/m0.py"]
        asyncio.run(measure_project(root, names, args.edits, args.runs))


if __name__ == "__main__":
    main()
