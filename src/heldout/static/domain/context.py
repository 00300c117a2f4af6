"""The state of the domain during one analysis."""

import ast
from collections.abc import Hashable, Mapping, Sequence
from typing import NamedTuple, cast

from heldout.conditions import PathCondition
from heldout.gaps import Gap, GapReason
from heldout.libraries import Callee, Libraries
from heldout.static.domain.callers import describe_frame
from heldout.static.domain.data import OPAQUE, ROW, Data
from heldout.static.domain.files import StoredFile
from heldout.static.domain.marks import ResampleMark, RowDraw, StepMark, TimeOrderMark, TrainingLoop
from heldout.static.domain.objects import LibraryObject, Mutable
from heldout.static.domain.rows import Partition, Partitioning, PartitioningKind, RowSource, SymbolicRows
from heldout.static.domain.scores import Prediction
from heldout.static.interpreter.context import Context
from heldout.static.interpreter.heap import Record, read_clock
from heldout.static.interpreter.objects import Instance
from heldout.static.interpreter.provenance import NO_PROVENANCE, Provenance
from heldout.static.interpreter.values import Call, Value
from heldout.trace import Caller, Location, Rows, Split


class UntracedScore(NamedTuple):
    """An event: a metric was given predictions that no model is known to have made."""

    at: Location
    order: int
    gap: Gap


class HiddenScore:
    """An event: the program may compute a score that the trace does not show."""


class HeldOutLoader:
    """An event: a data set or a loader was built for test or validation rows."""


class HeldOutPrediction(NamedTuple):
    """An event: a network predicted for rows that are set aside."""

    prediction: Prediction


class DomainContext:
    def __init__(
        self, interpreter: Context, libraries: Libraries, predecessor: DomainContext | None = None
    ) -> None:
        """A file that the `predecessor` loaded, or a split that it made, gives the same rows here."""
        self.interpreter, self.libraries = interpreter, libraries
        self.heap, self.events = interpreter.heap, interpreter.paths.events
        self.files = Record()  # what the program has written, by path
        self.shuffles = Record()  # for each call that shuffled some rows in place, the seeding before it
        self.decided = Record()  # the comparisons of scores that this path has recorded as a choice
        # `last_model`, `global_seed`, `pending_step`, `checkpoint`, `figure` and `reported_score`.
        self.process = Record()
        self.inputs: Mapping[str, Sequence[StoredFile]] = {}  # what earlier stages have written, by path
        self.ambiguous_inputs: set[str] = set()  # the paths that too many stages write
        self.is_upstream = False  # a later stage reads what this program writes
        self.has_row_files = False  # it has written a file for each row of some table
        self.has_global_seed = False
        self.optimiser_order = 0  # the clock at the last optimiser of a list of tensors
        self.has_restored_object = False
        self.sources: dict[Hashable, SymbolicRows] = predecessor.sources if predecessor else {}
        self.expression_rows = SymbolicRows.from_source(
            RowSource()
        )  # of the frame that takes a polars expression
        self.all_positions = SymbolicRows.from_source(RowSource())  # what `arange` slices
        self.grouping: frozenset[str] | None = None  # inside a function given to `groupby(keys).apply`
        self.candidates_by_layer: dict[Hashable, set[Hashable]] = {}  # that have trained each layer
        self.has_frozen_layers = False  # in any network of the program
        self.ignored_until = 0  # a notebook's steps before this time are not blamed on its uncalled functions
        self._partitionings: dict[Hashable, Partitioning] = predecessor._partitionings if predecessor else {}
        self.unscored_statement_count = 0  # of the entry points since the last one that tracked a score
        self.latest_prediction: Prediction | None = None  # of a network, inside a loop
        self.first_cuts: dict[Hashable, list[Partition]] = {}  # that each expression made in an unrolled loop
        self.cleaning_tests: dict[object, Hashable] = {}  # the key of each, by variable of the path condition
        self.index_files: dict[RowSource, Partition] = {}

    @property
    def loops(self) -> tuple[TrainingLoop, ...]:
        return cast("tuple[TrainingLoop, ...]", self.interpreter.loops)

    @property
    def condition(self) -> PathCondition:
        return self.interpreter.paths.condition

    @property
    def caller(self) -> Caller | None:
        frames = self.interpreter.frames
        return describe_frame(self.interpreter, frames[-1]) if frames else None

    @property
    def is_given_row(self) -> bool:
        """Whether a running function of the program was called with a single row or batch."""
        arguments = (value for frame in self.interpreter.frames for value in frame.call.values)
        return any(isinstance(value, Data) and value.kind == ROW for value in arguments)

    def modify[T: Mutable](self, value: T) -> T:
        """Return `value`, logged so that a change to it is undone with the current branch."""
        self.heap.save(value)
        return value

    def locate(self, node: ast.AST) -> Location:
        return self.interpreter.source.location(node)

    def quote(self, node: ast.AST) -> str:
        """Source text is for messages only."""
        return self.interpreter.source.quote(node)

    def quote_receiver(self, call: Call) -> str:
        """Return the object of a method call, else the function that is called. A class name replaces `self`."""
        function = call.node.func if isinstance(call.node, ast.Call) else call.node
        node = function.value if isinstance(function, ast.Attribute) else function
        text, frames = self.quote(node.func if isinstance(node, ast.Call) else node), self.interpreter.frames
        owner = frames[-1].call.args[:1] if frames and text.partition(".")[0] == "self" else None
        if not (owner and isinstance(instance := owner[0], Instance)):
            return text
        if text == "self" and isinstance(function, ast.Attribute) and function.attr in instance.slots:
            text += f".{function.attr}"  # an object that is called, and no method
        return instance.cls.name + text.removeprefix("self")

    def quote_argument(self, call: Call, value: Value) -> str:
        if isinstance(call.node, ast.Call):
            for node, given in zip(call.node.args, call.args, strict=False):
                if given is value and not isinstance(node, ast.Starred):
                    return self.quote(node)
            for keyword in call.node.keywords:
                if call.kwargs.get(keyword.arg or "") is value:
                    return self.quote(keyword.value)
        return (value.rows.origin.name or "") if isinstance(value, Data) else ""

    def create_unknown(
        self,
        node: ast.AST,
        provenance: Provenance = NO_PROVENANCE,
        reason: GapReason = GapReason.UNKNOWN_VALUE,
        subject: str = "",
    ) -> Data:
        unknown = Data(OPAQUE, provenance)
        unknown.gap = self.interpreter.create_gap(reason, node, subject)
        return unknown

    def create_split(self, node: ast.AST, folds: bool = False, shuffled: bool = False) -> Split:
        return Split(self.locate(node), read_clock(), folds, shuffled)

    def create_step(self, node: ast.AST, name: str, rows: Rows, reads_labels: bool = False) -> StepMark:
        at, caller = self.locate(node), self.caller
        return StepMark(at, read_clock(), name, rows, reads_labels, condition=self.condition, caller=caller)

    def create_row_draw(self) -> RowDraw | None:
        return RowDraw(read_clock(), self.loops[-1]) if self.loops else None

    def create_resample(
        self, node: ast.AST, name: str, rows: SymbolicRows, configuration: Hashable = "copy"
    ) -> Provenance:
        at, caller = self.locate(node), self.caller
        return frozenset(
            {ResampleMark(at, read_clock(), name, rows, self.condition, configuration, caller=caller)}
        )

    def create_time_order(self, node: ast.AST, name: str, looks_ahead: bool = False) -> Provenance:
        return frozenset({TimeOrderMark(self.locate(node), read_clock(), name, looks_ahead, self.condition)})

    def get_partitioning(self, kind: PartitioningKind, key: Hashable) -> Partitioning:
        """Return the partitioning with this key. Without a key, it equals no other."""
        if key is None:
            # With a global seed, the draws before this one decide whether another program repeats it.
            return Partitioning(kind, self.process if self.has_global_seed else None)
        if key not in self._partitionings:
            self._partitionings[key] = Partitioning(kind, key)
        return self._partitionings[key]

    def create_unknown_subset(self, rows: SymbolicRows, key: Hashable = None) -> SymbolicRows:
        """Return rows that were selected from `rows` in a way that was not analysed."""
        return rows.take(
            Partition(self.get_partitioning("unknown", None if key is None else ("unknown", key)), 0)
        )

    def get_last_model(self) -> LibraryObject | None:
        model = self.process.slots.get("last_model")
        model = model and model.resolve()
        return model if isinstance(model, LibraryObject) else None

    def find_whole_network(self, part: LibraryObject) -> LibraryObject:
        """Return the network whose training and predictions are those of `part`.

        A network that was built before its owner is also used on its own.
        """
        visited = {part}
        while (owner := part.owner) is not None and owner not in visited:
            receivers = (frame.call.args[0] for frame in self.interpreter.frames if frame.call.args)
            if not (
                part.created_at > owner.created_at
                or (owner.trained and not part.trained)
                or any(getattr(receiver, "extension", None) is owner for receiver in receivers)
            ):
                break
            visited.add(part := owner)
        return part

    def record_weight_reset(self) -> None:
        """Each iteration of the enclosing loops has weights of its own."""
        for loop in self.loops:
            loop.reset_conditions.append(self.condition)

    def record_unfitted_score(self, node: ast.AST) -> None:
        """Record an evaluation of a model whose training was not analysed."""
        self.record_untraced_score(node, Gap(GapReason.UNKNOWN_FIT, self.locate(node), "model"))

    def record_untraced_score(self, node: ast.AST, gap: Gap) -> None:
        self.events.append(UntracedScore(self.locate(node), read_clock(), gap))

    def record_hidden_score(self) -> None:
        self.events.append(HiddenScore())


def get_argument(call: Call, callee: Callee | None, meaning: str) -> Value | None:
    """Return the argument that has this meaning in the library model."""
    return callee.argument(meaning, call.args, call.kwargs) if callee else None


def get_first_argument(call: Call, *keywords: str) -> Value | None:
    return call.get(0, *keywords) or next(iter(call.kwargs.values()), None)
