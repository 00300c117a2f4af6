"""Normalise texts, and hash their words and word trigrams, with array operations on the bytes."""

import re
import unicodedata
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from xxhash import xxh3_64_intdigest

from heldout.detectors.matches import HASH_MULTIPLIER, Indices
from heldout.tables.fingerprints import Fingerprints, mix_bits

_NON_ASCII_RUN = re.compile(r"[^\x00-\x7f]+")
# Scripts without spaces between words: Thai to Myanmar, Khmer, kana and Han. Each character is a word.
_UNSPACED = re.compile(r"[\u0e00-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\U00020000-\U0003ffff]")
_DIACRITIC = re.compile(r"[\u0300-\u036f]")
# Lower-cases ASCII letters, and maps every separator to 0.
_BYTE_TRANSLATION = bytes(
    byte if byte > 127 else ord(chr(byte).lower()) if chr(byte).isalnum() else 0 for byte in range(256)
)
_WORD_BYTES = 8
_PREFIX_MASKS = np.array([(1 << 8 * length) - 1 for length in range(_WORD_BYTES + 1)], np.uint64)


class HashedTexts(NamedTuple):
    exact: Fingerprints  # of each text
    normalized: Fingerprints  # of each text's words, without case, accents and punctuation
    word_counts: Indices
    shingles: Fingerprints
    shingle_texts: np.typing.NDArray[np.int32]  # the index of each shingle's text


@lru_cache(maxsize=65_536)
def _normalize_character(character: str) -> str:
    if _UNSPACED.match(character):
        return f" {character} "
    folded = _DIACRITIC.sub("", unicodedata.normalize("NFKD", character.casefold()))
    return "".join(part if unicodedata.category(part)[0] in "LMN" else " " for part in folded)


@lru_cache(maxsize=65_536)
def _normalize_run(run: str) -> str:
    return "".join(map(_normalize_character, run))


def _normalize_non_ascii(text: str) -> bytes:
    return _NON_ASCII_RUN.sub(lambda run: _normalize_run(run[0]), text).encode()


def hash_texts(texts: Sequence[str]) -> HashedTexts:
    encoded = [text.encode("utf-8", "surrogatepass") for text in texts]
    exact = np.fromiter(map(xxh3_64_intdigest, encoded), np.uint64, len(texts))
    encoded = [
        data if text.isascii() else _normalize_non_ascii(text)
        for text, data in zip(texts, encoded, strict=True)
    ]
    text_ends = np.cumsum(np.fromiter(map(len, encoded), np.int64, len(texts)) + 1)
    buffer = b"\0".join([b"", *encoded, bytes(_WORD_BYTES)]).translate(_BYTE_TRANSLATION)
    words, word_starts = _hash_words(buffer)
    word_counts = np.diff(word_starts.searchsorted(text_ends), prepend=0)
    word_texts = np.repeat(np.arange(len(texts), dtype=np.int32), word_counts)

    trigrams = words[:-2] * HASH_MULTIPLIER
    trigrams += words[1:-1]
    trigrams *= HASH_MULTIPLIER
    trigrams += words[2:]
    is_inside = word_texts[:-2] == word_texts[2:]
    trigrams *= is_inside

    # The sum of the mixed trigrams depends on the order of the words; the first two words cover a short text.
    normalized, worded = exact.copy(), np.flatnonzero(word_counts)
    firsts = (np.cumsum(word_counts) - word_counts)[worded]
    if len(worded):
        mixed = np.zeros(len(words), np.uint64)
        np.multiply(trigrams, trigrams >> np.uint64(31), out=mixed[: len(trigrams)])
        seconds = words.take(firsts + 1, mode="clip") * (word_counts[worded] > 1)
        normalized[worded] = mix_bits(
            np.add.reduceat(mixed, firsts) + words[firsts] * HASH_MULTIPLIER + seconds
        )
    return HashedTexts(exact, normalized, word_counts, trigrams[is_inside], word_texts[2:][is_inside])


def _hash_words(buffer: bytes) -> tuple[Fingerprints, Indices]:
    """Return the hash and the offset of each word. A long word is hashed by its length and both ends."""
    is_letter = np.frombuffer(buffer, np.uint8) != 0
    edges = np.flatnonzero(is_letter[1:] != is_letter[:-1])
    starts = edges[::2] + 1
    lengths = edges[1::2] - edges[::2]
    windows = np.ndarray(len(buffer) - _WORD_BYTES + 1, "<u8", buffer, strides=(1,))
    words = windows[starts] & _PREFIX_MASKS.take(lengths, mode="clip")
    words *= HASH_MULTIPLIER
    long_words = np.flatnonzero(lengths > _WORD_BYTES)
    long_lengths = lengths[long_words]
    words[long_words] += windows[starts[long_words] + long_lengths - _WORD_BYTES] + long_lengths.view(
        np.uint64
    )
    words ^= words >> np.uint64(32)
    words *= HASH_MULTIPLIER
    return words, starts
