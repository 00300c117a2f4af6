"""Hugging Face's data sets and tokenizers. Its `Trainer` is in `models/trainers.py`."""

from itertools import combinations

from heldout.static.domain.coercion import get_keywords, to_data
from heldout.static.domain.concatenation import concatenate_columns, concatenate_rows
from heldout.static.domain.context import get_first_argument
from heldout.static.domain.data import OPAQUE, TABLE, Data
from heldout.static.domain.marks import ResampleMark
from heldout.static.domain.objects import Fitted, LibraryObject
from heldout.static.interpreter.containers import Sequence, create_dictionary
from heldout.static.interpreter.provenance import filter_marks
from heldout.static.interpreter.values import NONE, Call, Value, get_constant, get_text
from heldout.static.models import loading, pretrained_tokenizers
from heldout.static.models.deep_learning.framework import Framework


class HuggingFace(Framework):
    def call_function(self, qualified_name: str, call: Call) -> Value | None:
        if qualified_name in ("datasets.concatenate_datasets", "datasets.interleave_datasets"):
            return self._concatenate(call)
        if qualified_name == "datasets.load_dataset":
            return self._load_files(call)
        if pretrained_tokenizers.LOADER_NAME.fullmatch(qualified_name):
            return pretrained_tokenizers.create_tokenizer()
        return call.get(None, "tokenizer_object") if qualified_name.startswith("transformers.") else None

    def _load_files(self, call: Call) -> Value | None:
        """`data_files` names a file for each split, which another stage may have written."""
        paths = get_keywords(call.get(None, "data_files"))
        if (
            not paths
            or "split" in call.kwargs
            or any(get_text(path.resolve()) is None for path in paths.values())
        ):
            return None
        parts = {}
        for name, path in paths.items():
            parts[name] = part = loading.read_rows(self.context, call.with_args(path), TABLE)
            part.rows.first_source.is_file = True
            part.rows.infer_role(name)
        return create_dictionary(parts)

    def _concatenate(self, call: Call) -> Value | None:
        given = get_first_argument(call, "dsets", "datasets")
        pieces = list(map(to_data, given.resolve_items())) if isinstance(given, Sequence) else []
        if not pieces:
            return given.derive() if isinstance(given, Data) else None  # all the splits of a dictionary
        if get_constant(call.kwargs.get("axis")) == 1:
            return concatenate_columns(pieces)
        context = self.context
        joined = concatenate_rows(context, call.node, pieces)
        # A data set beside a mapped version of itself holds each row twice.
        for one, other in combinations(pieces, 2):
            is_repeated = one.rows.key == other.rows.key and one.column is other.column is None
            if is_repeated and one.kind >= OPAQUE and not filter_marks(joined.provenance, ResampleMark):
                joined.add_provenance(context.create_resample(call.node, context.quote(call.node), one.rows))
        return joined

    def call_method(self, receiver: Value, name: str, call: Call) -> Value | None:
        if name not in ("train_from_iterator", "train_new_from_iterator"):
            return None
        context, texts = self.context, to_data(get_first_argument(call, "iterator", "text_iterator"))
        fitted = Fitted(context.create_step(call.node, context.quote_receiver(call), texts.rows))
        if name == "train_from_iterator" and isinstance(receiver, LibraryObject):
            context.modify(receiver).fitted = fitted
            return NONE
        if name == "train_new_from_iterator" and isinstance(receiver, (Data, LibraryObject)):
            tokenizer = LibraryObject("Tokenizer", context.libraries.find("tokenizers.Tokenizer"), [], {})
            tokenizer.fitted = fitted
            return tokenizer
        return None


MODEL = HuggingFace
