"""Language models. The rows that a prompt shows as demonstrations are the training rows of its completion."""

from collections.abc import Hashable

from heldout.static.domain import scoring, training
from heldout.static.domain.coercion import combine_values, get_library_object, to_data
from heldout.static.domain.context import DomainContext, get_first_argument
from heldout.static.domain.data import OPAQUE, ROW, TABLE, Data
from heldout.static.domain.marks import TimeOrderMark
from heldout.static.domain.objects import LibraryObject
from heldout.static.domain.rows import RowSource, SymbolicRows, unite_rows
from heldout.static.interpreter.containers import Container
from heldout.static.interpreter.objects import Instance, NativeFunction
from heldout.static.interpreter.provenance import Mark, filter_marks, remove_marks
from heldout.static.interpreter.values import Call, Value, collect_provenance, get_text
from heldout.static.models.deep_learning.framework import Framework

_FUNCTIONS = frozenset({
    "litellm.completion", "litellm.acompletion", "ollama.chat", "ollama.generate", "openai.ChatCompletion.create",
    "openai.Completion.create", "openai.chat.completions.create", "openai.responses.create",
})  # fmt: skip
_CLIENT_METHODS = frozenset({"create", "parse", "generate_content", "chat", "complete"})
_PROMPT_KEYWORDS = ("messages", "prompt", "input", "contents", "message")
_TEXT_METHODS = frozenset({"generate", "complete", "chat", "invoke"})


class Demonstrations(Mark):
    """The text quotes all of these rows."""

    def __init__(self, rows: SymbolicRows) -> None:
        self.rows = rows


def _list_pieces(value: Value) -> list[Data]:
    """Return the parts of a prompt that hold rows, in order."""
    leaves = value.collect_leaves() if isinstance(value, Container) else [value.resolve()]
    return [leaf for leaf in leaves if isinstance(leaf, Data) and leaf.kind >= ROW]


class Prompts(Framework):
    def __init__(self, context: DomainContext) -> None:
        super().__init__(context)
        self._no_rows = SymbolicRows.from_source(RowSource(role="train", is_loaded=True))

    def call_function(self, qualified_name: str, call: Call) -> Value | None:
        if qualified_name == "transformers.pipeline" and "generation" in (
            get_text(call.get(0, "task")) or ""
        ):
            return NativeFunction(self._call_pipeline)
        return self._complete(call, call.get(1, *_PROMPT_KEYWORDS)) if qualified_name in _FUNCTIONS else None

    def call_method(self, receiver: Value, name: str, call: Call) -> Value | None:
        if name == "join" and get_text(receiver) is not None and call.args:
            return self._join(call.args[0])
        if not isinstance(receiver, Data) or receiver.kind != OPAQUE:
            return None
        if name in _CLIENT_METHODS and "model" in call.kwargs:
            return self._complete(call, call.get(None, *_PROMPT_KEYWORDS))
        model = receiver.library_object
        # A model that is loaded and given no demonstrations may have been fine-tuned on any rows.
        is_prompted = name in _TEXT_METHODS and filter_marks(call.provenance, Demonstrations)
        return self._complete(call, call.values[0]) if is_prompted and not (model and model.trained) else None

    def on_own_method(self, instance: Instance, name: str, call: Call, result: Value) -> Value | None:
        """The program's own client returns a completion, if it is given text that was formatted from a row."""
        state = get_library_object(instance)
        if (
            name not in _TEXT_METHODS
            or not call.values
            or scoring.list_predictions(result)
            or (state and state.is_network)
        ):
            return None
        is_text = any(
            piece.path_text is not None or filter_marks(piece.provenance, Demonstrations)
            for piece in _list_pieces(call.values[0])
        )
        return self._complete(call, call.values[0]) if is_text else None

    def on_update(self, previous: Value, result: Value) -> Value | None:
        """`prompt += text` in a loop over rows quotes all of them."""
        is_row = isinstance(result, Data) and result.kind == ROW
        if not (is_row and self.context.loops and get_text(previous) is not None):
            return None
        quoting = to_data(result).derive(frozenset({Demonstrations(to_data(result).rows)}))
        quoting.is_joined_text = True
        return quoting

    def _call_pipeline(self, call: Call) -> Value:
        """Without demonstrations nothing is known of the rows that its model was fine-tuned on."""
        context, prompt = self.context, get_first_argument(call, "text_inputs")
        completion = self._complete(call, prompt) if filter_marks(call.provenance, Demonstrations) else None
        return completion or scoring.predict(
            context, LibraryObject("pipeline", None, [], {}), to_data(prompt), ""
        )

    def _join(self, texts: Value) -> Value | None:
        pieces, whole = _list_pieces(texts), to_data(texts)
        if len({piece.rows.key for piece in pieces}) > 1:
            marks = frozenset(Demonstrations(piece.rows) for piece in pieces[:-1])
            return pieces[-1].erase_columns(collect_provenance(pieces) | marks)
        if whole.kind != TABLE:
            return None
        joined = combine_values([whole])
        joined.provenance = remove_marks(joined.provenance, TimeOrderMark) | {Demonstrations(whole.rows)}
        joined.is_joined_text = True
        return joined

    def _complete(self, call: Call, prompt: Value | None) -> Value | None:
        pieces = _list_pieces(prompt) if prompt else []
        if not pieces:
            return None
        context, query = self.context, pieces[-1]
        marks = filter_marks(collect_provenance(pieces), Demonstrations)
        quoted = [*(mark.rows for mark in marks), *(piece.rows for piece in pieces[:-1])]
        # Text that was joined from all the queried rows is each row's own context.
        shown = [rows for rows in quoted if not query.rows.within(rows)]
        demonstrations = Data(TABLE, rows=unite_rows(shown) if shown else self._no_rows)
        model = LibraryObject("language model", None, [], {})
        construction: Hashable = query.path_text, frozenset(marks), get_text(call.get(None, "model"))
        model.construction, model.name = construction, context.quote_receiver(call)
        training.record_fit(
            context, model, call, demonstrations, demonstrations.derive()
        ).features.name = "the demonstrations"
        return scoring.predict(context, model, query, query.variable)


MODEL = Prompts
