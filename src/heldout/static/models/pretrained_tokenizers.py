"""Tokenizers and image processors that were built elsewhere. They encode each row by itself."""

import re

from heldout.static.domain.coercion import select_row_source
from heldout.static.domain.context import DomainContext
from heldout.static.domain.data import Data, create_scalar
from heldout.static.domain.marks import Column
from heldout.static.domain.objects import LibraryObject
from heldout.static.interpreter.objects import Class
from heldout.static.interpreter.provenance import remove_marks
from heldout.static.interpreter.values import Call, Value

EFFECT = "pretrained_tokenizer"
LOADER_NAME = re.compile(r"[\w.]+(Tokenizer(Fast)?|Processor|FeatureExtractor)\.from_pretrained")
ENCODING_METHODS = frozenset(
    {"tokenize", "encode", "encode_plus", "batch_encode_plus", "convert_tokens_to_ids", "convert_ids_to_tokens"}
)  # fmt: skip


def create_tokenizer() -> LibraryObject:
    tokenizer = LibraryObject("Tokenizer", None, [], {})
    tokenizer.effect = EFFECT
    return tokenizer


def is_tokenizer_class(cls: Class) -> bool:
    return cls.name.endswith(("Tokenizer", "TokenizerFast"))


def encode_rows(tokenizer: Value, call: Call) -> Data:
    provenance = tokenizer.collect_provenance() | call.provenance
    given = select_row_source(call.values)
    if given is None or not given.kind:
        return create_scalar(remove_marks(provenance, Column))
    return given.erase_columns(provenance)


def call_method(context: DomainContext, tokenizer: LibraryObject, name: str, call: Call) -> Value:
    if name in ("add_tokens", "add_special_tokens"):
        context.modify(tokenizer).provenance |= remove_marks(call.provenance, Column)
    return encode_rows(tokenizer, call)
