"""IPython's syntax, rewritten line for line as plain Python."""

import ast
import os
import re
import shlex
from pathlib import Path

from heldout.findings import Problem
from heldout.sources.leniency import convert_to_python_3
from heldout.sources.source import Block, SkippedCell, Source, Unparsable

# Magics that run their argument, or their cell, as Python.
RUNS_PYTHON = frozenset({"time", "timeit", "capture", "prun", "memit", "debug", "python", "python3", "px"})
OTHER_LANGUAGES = frozenset({
    "bash", "sh", "shell", "script", "cmd", "system", "sx", "writefile", "file", "html", "HTML", "fs",
    "javascript", "js", "latex", "markdown", "md", "svg", "sql", "bigquery", "R", "r", "scala", "perl",
    "ruby", "cython",
})  # fmt: skip

WRITES_FILE = frozenset({"writefile", "file"})
RUN_FUNCTION = "__heldout_run__"  # stands for `%run`; the analyser implements it

RUN_MAGIC = re.compile(r"(\s*+)%?run\s+(?![=(\[,:])(\S.*)")
CELL_MAGIC = re.compile(r"\s*(%%?)(\w+)")
LINE_MAGIC = re.compile(r"(?P<indent>\s*+)(?P<target>[\w.,\[\]() ]+=\s*)?(?:!|%+(?P<name>\w*))")
MAGIC_OPTIONS = re.compile(r"\s*(?:(?:-[nrplsTD] ?[\w.]+|--?[a-z][\w-]*)\s+)*")
HELP_OR_SHELL = re.compile(
    r"(\s*+)(?:\?|[\w.*]+\?\??\s*$"
    r"|(?:pip3?|conda|mamba|cd|ls|ll|cat|cp|mv|rm|mkdir|rmdir|pwd|env|run|load|load_ext|matplotlib|pylab|config"
    r"|autoreload|reset|history|whos?|man|more|less)\s+(?![=(\[,:]|[-+*/|&]=|[-+*/|&] )\S)"
)
# A string may lack its closing quote, so that no text is scanned twice.
TOKEN = re.compile(
    r"""'''(?:\\.|[^\\])*?'''|\"\"\"(?:\\.|[^\\])*?\"\"\"|'(?:\\.|[^\\'\n])*'?|"(?:\\.|[^\\"\n])*"?|#[^\n]*"""
    r"|\\\n|[()\[\]{}\n]",
    re.DOTALL,
)


def parse_cell(source: Source, block: Block) -> list[ast.stmt]:
    """Parse IPython input. A cell in another language has no statements."""
    lines = list(block.lines)
    unknown_magic = None
    for index, line in enumerate(lines):
        if not line.strip() or line.startswith("#"):
            continue
        if not (magic := CELL_MAGIC.match(line)):
            break
        if magic[2] in OTHER_LANGUAGES and (magic[1] == "%%" or line.split() == [magic[0].strip()]):
            if not _read_embedded_program(source, magic[2], line[magic.end() :], _drop_header(block, index)):
                source.skipped_cells.append(SkippedCell(block.cell, block.user_line(index)))
            return []
        if magic[1] == "%":
            break
        if magic[2] not in RUNS_PYTHON:
            reason = f"`%%{magic[2]}` is an unknown magic, and the cell is not valid Python"
            unknown_magic = SkippedCell(block.cell, block.user_line(index), reason)
        lines[index] = ""
    shifts = list(block.shifts) or [0] * len(lines)
    _dedent(lines, shifts)
    _mask_line_magics(source, lines, shifts)
    python_block = Block(lines, block.cell, block.first_line, shifts, block.on_one_line)
    try:
        return source.parse(python_block)
    except Unparsable as error:
        if unknown_magic:
            source.skipped_cells.append(unknown_magic)
            return []
        return _parse_leniently(source, python_block, error)


def _drop_header(block: Block, header_index: int) -> Block:
    lines = [""] * (header_index + 1) + block.lines[header_index + 1 :]
    return Block(lines, block.cell, block.first_line, block.shifts, block.on_one_line)


def _read_embedded_program(source: Source, magic: str, arguments: str, body: Block) -> bool:
    """Add the `body` of `%%writefile x.py` or `%%script python` to `source.embedded`. False for other cells."""
    words = _split_arguments(arguments)
    target = next((word for word in words if not word.startswith("-")), "")
    if magic in WRITES_FILE and target.endswith(".py"):
        written_path = Path(os.path.normpath(source.path.parent / target))
    elif magic == "script" and os.path.basename(target).startswith("python"):
        written_path = None
    else:
        return False
    is_append = written_path is not None and not {"-a", "--append"}.isdisjoint(words)
    appended_programs = [
        program for program in source.embedded if is_append and program.written_path == written_path
    ]
    program = appended_programs[-1] if appended_programs else Source(source.path)
    program.cells, program.written_path = source.cells, written_path
    try:
        program.tree.body += program.parse(body)
    except Unparsable as error:
        reason = f"the code of `%%{magic}` cannot be parsed: {error.message}"
        source.skipped_cells.append(SkippedCell(body.cell, error.line, reason))
    else:
        source.embedded += [] if appended_programs else [program]
    return True


def _translate_run(source: Source, arguments: str) -> str:
    """Return the Python statement that stands for `%run` with these `arguments`."""
    words = _split_arguments(arguments)
    index = next(
        (index for index, word in enumerate(words) if not word.startswith("-") and not word.isdigit()), -1
    )
    if index < 0:
        return "pass"
    source.runs_files = True
    path = words[index].replace(".", "/") + ".py" if "-m" in words[:index] else words[index]
    return f"{RUN_FUNCTION}({path!r})"


def _split_arguments(arguments: str) -> list[str]:
    try:
        return shlex.split(arguments.replace("\\", "/"))  # a backslash is a Windows separator
    except ValueError:
        return arguments.split()


def _parse_leniently(source: Source, block: Block, error: Unparsable) -> list[ast.stmt]:
    """The code cannot run as it is, so it stays a problem, but its leaks are still found."""
    original_lines, block.lines = block.lines, list(map(convert_to_python_3, block.lines))
    if block.lines == original_lines:
        raise error
    try:
        statements = source.parse(block)
    except Unparsable:
        raise error from None
    source.is_lenient = True
    message = f"{error.message}; analysed as the Python 3 that it seems to mean"
    source.problems.append(Problem(str(source.path), message, block.cell, error.line))
    return statements


def _dedent(lines: list[str], shifts: list[int]) -> None:
    first = next((line for line in lines if line.strip() and not line.lstrip().startswith("#")), "")
    if indent := first[: len(first) - len(first.lstrip(" \t"))]:
        for index, line in enumerate(lines):
            if line.startswith(indent):
                lines[index] = line[len(indent) :]
                shifts[index] += len(indent)


def _mask_line_magics(source: Source, lines: list[str], shifts: list[int]) -> None:
    text = "\n".join(lines)
    starts = [0]
    for line in lines:
        starts.append(starts[-1] + len(line) + 1)
    index = 0
    while index < len(lines):
        line = lines[index]
        magic = LINE_MAGIC.match(line)
        code_offset = 0
        if magic and magic["name"] in RUNS_PYTHON and (code := strip_magic_options(line[magic.end() :])):
            code_offset = len(line) - len(code)
            prefix = magic["indent"] + (magic["target"] or "")
            lines[index] = (prefix.ljust(code_offset) if magic["target"] else prefix) + code
            shifts[index] += len(line) - len(lines[index])
        elif escape := magic or HELP_OR_SHELL.match(line):
            assigned = magic and magic["target"]
            if run := RUN_MAGIC.match(line):
                lines[index] = run[1] + _translate_run(source, run[2])
            else:
                lines[index] = escape[1] + (f"{assigned}get_ipython()" if assigned else "pass")
            index += 1
            while line.endswith("\\") and index < len(lines):
                line, lines[index] = lines[index], ""
                index += 1
            continue
        index += _count_statement_lines(text, starts[index] + code_offset)


def strip_magic_options(argument: str) -> str:
    """Return the code that follows the options of `%time` and similar magics."""
    return MAGIC_OPTIONS.sub("", argument, count=1)


def _count_statement_lines(text: str, start: int) -> int:
    """Count the lines of the statement at `start`, since a `%` or `!` inside brackets or a string is not a magic."""
    depth = 0
    end = len(text)
    for token in TOKEN.finditer(text, start):
        if token[0] in ("(", "[", "{"):
            depth += 1
        elif token[0] in (")", "]", "}"):
            depth -= 1
        elif token[0] == "\n" and depth <= 0:
            end = token.start()
            break
    return text.count("\n", start, end) + 1
