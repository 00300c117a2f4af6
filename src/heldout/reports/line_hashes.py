"""The `primaryLocationLineHash` by which GitHub code scanning tracks an alert across commits.

GitHub's upload action computes the same value, and warns where a report has another.
"""

import re
from collections import Counter
from collections.abc import Collection
from functools import reduce
from struct import unpack_from

WINDOW_LENGTH = 100  # in UTF-16 code units
BASE = 37
END_OF_FILE = "\uffff"


def hash_lines(content: bytes, line_numbers: Collection[int]) -> dict[int, str]:
    """Hash the window that starts at each line, without spaces and tabs, and number equal hashes."""
    text = re.sub(r"\r\n?", "\n", content.decode(errors="replace")).replace(" ", "").replace("\t", "")
    text += END_OF_FILE + "\0" * WINDOW_LENGTH
    hashes = {}
    occurrences: Counter[bytes] = Counter()
    offset = 0
    for line_number in range(1, max(line_numbers) + 1):
        window = text[offset : offset + WINDOW_LENGTH].encode("utf-16-le")[: 2 * WINDOW_LENGTH]
        occurrences[window] += 1
        if line_number in line_numbers:
            value = reduce(lambda total, unit: total * BASE + unit, unpack_from(f"<{WINDOW_LENGTH}H", window))
            hashes[line_number] = f"{value % 2**64:x}:{occurrences[window]}"
        if not (offset := text.find("\n", offset) + 1):
            break
    return hashes
