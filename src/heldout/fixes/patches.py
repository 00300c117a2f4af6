"""Patches for `git apply -p0` that are safe to print in a CI log."""

import os
import re
import zlib
from base64 import b85encode
from difflib import diff_bytes, unified_diff
from hashlib import sha1
from string import ascii_lowercase, ascii_uppercase

# Terminal control codes, line separators, and the log commands of GitHub Actions, Azure and TeamCity.
_UNSAFE_LINE = re.compile(r"[\x00-\x08\x0b\x0e-\x1f\x7f-\x9f\u2028\u2029]|\r(?!\n)|^\s*::|##\w*\[")
_LENGTH_CODES = (ascii_uppercase + ascii_lowercase).encode()


def format_patch(path: str, before: bytes, after: bytes) -> bytes:
    """A unified diff of the bytes, or a binary patch if a line of that diff is unsafe to print."""
    name = _quote_path(path)
    old_lines, new_lines = (re.findall(rb"[^\n]*\n|[^\n]+", data) for data in (before, after))
    lines = list(diff_bytes(unified_diff, old_lines, new_lines, name, name))
    if any(_UNSAFE_LINE.search(line.decode(errors="replace")) for line in lines):
        return _format_binary_patch(name, before, after)
    return b"".join(
        line if line.endswith(b"\n") else line + b"\n\\ No newline at end of file\n" for line in lines
    )


def _quote_path(path: str) -> bytes:
    """Git's C-style quoting."""
    name = os.fsencode(path.replace(os.sep, "/"))
    if re.fullmatch(rb"[\w./+-]+", name):
        return name
    return b'"%s"' % re.sub(rb"[^\w./+() -]", lambda match: b"\\%03o" % match[0][0], name)


def _format_binary_patch(name: bytes, before: bytes, after: bytes) -> bytes:
    hashes = (sha1(b"blob %d\0%s" % (len(data), data), usedforsecurity=False) for data in (before, after))
    lines = [
        b"diff --git %s %s" % (name, name),
        b"index " + b"..".join(digest.hexdigest().encode() for digest in hashes),
        b"GIT binary patch",
        b"literal %d" % len(after),
    ]
    compressed = zlib.compress(after)
    for start in range(0, len(compressed), len(_LENGTH_CODES)):
        chunk = compressed[start : start + len(_LENGTH_CODES)]
        lines.append(_LENGTH_CODES[len(chunk) - 1 : len(chunk)] + b85encode(chunk, pad=True))
    return b"\n".join(lines) + b"\n\n"
