"""The state of one interpretation, and the two interfaces that it depends on: `Domain` and `Importer`."""

import ast
from abc import ABC, abstractmethod
from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Iterable
from collections.abc import Sequence as AbstractSequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any, Protocol

from heldout.conditions import Option, PathCondition
from heldout.gaps import GapReason
from heldout.launches.invocation import Invocation
from heldout.sources import Source
from heldout.static.interpreter.containers import MAX_ITEMS, Container, Content, Sequence, merge_contents
from heldout.static.interpreter.heap import Cases, Record, read_clock
from heldout.static.interpreter.objects import Class, Function, Instance, Module
from heldout.static.interpreter.paths import Jump, OptionValue, PathEnded, Paths
from heldout.static.interpreter.provenance import NO_PROVENANCE, GapMark, Mark, Provenance
from heldout.static.interpreter.values import (
    Call,
    Constant,
    External,
    PartialString,
    Symbol,
    Term,
    Value,
    collect_provenance,
    create_unknown_string,
)

STATEMENT_BUDGET = 300_000

type Model = Callable[[Context, Call], Value | None]  # of a function of the standard library


class Loop(Mark):
    """A loop whose body is analysed for all iterations at once. As a mark: the value varies by iteration."""

    def __init__(self, condition: PathCondition) -> None:
        self.order, self.condition = read_clock(), condition
        self.can_unroll = False
        self.is_remainder = False  # its first iterations were unrolled, and show how they differ


class UnrollRequest(Exception):
    """The body of `loop` needs the concrete value of the loop variable."""

    def __init__(self, loop: Loop) -> None:
        self.loop = loop


class SummaryRequest(Exception):
    """A loop that was being run concretely does more than compute constants."""


class Frame:
    __slots__ = (
        "call", "branch_depth", "caller_source", "description", "function", "loop_depth", "on_yield", "parent",
        "return_node", "span",
    )  # fmt: skip

    def __init__(self, context: Context, function: Function, call: Call, branch_depth: int) -> None:
        self.function, self.call = function, call
        self.loop_depth, self.branch_depth = len(context.loops), branch_depth
        self.parent = context.frames[-1] if context.frames else None
        self.caller_source = context.scope.module.source
        self.span = [read_clock()]  # the clock at the call and, later, at the return
        self.description: Any = None  # state that the domain attaches
        self.on_yield: Callable[[Value], object] | None = None
        self.return_node: ast.AST | None = None


class CallCost:
    """The totals of the calls of one function so far."""

    def __init__(self) -> None:
        self.call_count = self.branch_count = 0
        self.has_events = self.has_file_events = self.returns_rows = False


class Importer(Protocol):
    def find_module(self, name: str, level: int, importer: Module) -> Module | None: ...
    def find_submodule(self, package: Module, name: str) -> Module | None: ...
    def find_file(self, path: str, importer: Module) -> Module | None: ...
    def add_search_path(self, directory: str, importer: Module) -> None: ...
    def read_source(self, path: Path) -> Source: ...
    def has_import_effects(self, module: Module) -> bool: ...
    def collect_imported_words(self) -> set[str]: ...


class ObservedPath(Protocol):
    """What a run of the program recorded."""

    def get_outcome(self, source: Source, test: ast.expr) -> bool | None: ...
    def was_skipped(self, source: Source, first_statement: ast.stmt, previous: ast.AST) -> bool: ...
    def list_unstarted_functions(self, source: Source) -> Iterable[ast.AST]: ...
    def list_commands(
        self, source: Source
    ) -> list[tuple[tuple[str, ...], str, tuple[tuple[str, str], ...]]]: ...


class Library(Protocol):
    """Models of the standard library. None passes the operation on to the domain."""

    def call_function(self, context: Context, name: str, call: Call) -> Value | None: ...
    def call_method(self, context: Context, receiver: Value, name: str, call: Call) -> Value | None: ...
    def get_attribute(self, context: Context, name: str) -> Value | None: ...
    def get_base_class(self, context: Context, name: str) -> Class | None: ...
    def has_function(self, name: str) -> bool: ...


class Domain:
    """Gives meaning to what Python does not define. These defaults make every such value a plain symbol."""

    interpreter: Context

    # Values.

    def create_symbol(self, provenance: Provenance = NO_PROVENANCE, is_integer: bool = False) -> Symbol:
        """Return a scalar that only a run determines."""
        return Symbol(provenance)

    def create_unknown(self, gap: GapMark, provenance: Provenance = NO_PROVENANCE) -> Symbol:
        unknown = Symbol(provenance)
        unknown.gap = gap
        return unknown

    def add_provenance(self, value: Value, provenance: Provenance) -> Value:
        """Return `value` as it is when `provenance` decided that it was selected or assigned."""
        return value

    def merge_values(self, cases: Cases[Value]) -> Value | None:
        """Return one value for the cases of a join, or None to keep them as alternatives."""
        return None

    def merge_candidates(self, values: AbstractSequence[Value], node: ast.AST) -> Value | None:
        """Return one value for the items that an unknown key may select, or None to analyse each."""
        return None

    def weaken_entry(self, value: Value, stored: AbstractSequence[Value], node: ast.AST) -> Value:
        """Return an entry that one of `stored`, which were stored under unknown keys, may have replaced."""
        return value

    def generalize(self, value: Value, provenance: Provenance) -> Value:
        """Return what a variable holds in an arbitrary iteration, if it holds `value` in one."""
        return value

    def is_file_event(self, event: object) -> bool:
        """Whether `event` only reads a file, or writes one that no split, step or model has shaped."""
        return False

    def holds_rows(self, result: Value) -> bool:
        """Whether the `result` of a call is worth a longer analysis of its function."""
        return False

    def requires_another_pass(self, previous: Value, current: Value) -> bool:
        """Whether a loop body must be analysed again, since it read `previous` and then stored `current`."""
        return False

    # Operations on symbols, external names and the domain's own values.

    def call_value(self, function: Value, call: Call) -> Value:
        return self.interpreter.create_unknown(GapReason.UNKNOWN_CALL, call.node, provenance=call.provenance)

    def skip_call(self, gap: GapMark, call: Call) -> Value:
        """Return the result of a call of the program's own function whose body is not analysed."""
        return self.create_unknown(gap, call.provenance)

    def call_method(self, receiver: Value, name: str, call: Call) -> Value:
        return self.call_value(receiver, call)

    def get_attribute(self, owner: Value, name: str, node: ast.AST) -> Value:
        return self.interpreter.create_unknown(GapReason.UNKNOWN_VALUE, node, provenance=owner.provenance)

    def set_attribute(self, owner: Value, name: str, value: Value) -> None:
        pass

    def get_item(self, owner: Value, key: Value, node: ast.AST) -> Value | None:
        """For a container, None selects Python's own semantics."""
        return None

    def set_item(self, owner: Value, key: Value, value: Value, node: ast.AST) -> None:
        pass

    def delete_item(self, owner: Value, key: Value, node: ast.AST) -> None:
        pass

    def apply_binary(self, operator: ast.operator, left: Value, right: Value, node: ast.AST) -> Value:
        return self.create_symbol(collect_provenance((left, right)))

    def apply_unary(self, operator: ast.unaryop, operand: Value) -> Value:
        return self.create_symbol(operand.collect_provenance())

    def compare(self, operator: ast.cmpop, left: Value, right: Value, node: ast.AST) -> Value:
        return self.create_symbol(collect_provenance((left, right)))

    def format_string(self, text: PartialString, pieces: AbstractSequence[Value]) -> Value:
        return text

    def iterate(self, iterable: Value, is_starred: bool = False) -> Sequence:
        return Sequence([self.create_symbol(iterable.collect_provenance())], is_open=True)

    def unpack(self, value: Value, target: ast.Tuple | ast.List) -> list[Value]:
        return [self.create_symbol(value.collect_provenance()) for _ in target.elts]

    def spread_keywords(self, mapping: Value) -> Value:
        """Return what stands for the unknown entries of `**mapping`."""
        return self.create_symbol(mapping.collect_provenance())

    def copy_extension(self, extension: Any) -> Any:
        """Return the domain's state for a copy of an instance."""
        return extension

    def is_instance(self, value: Value, cls: External) -> bool | None:
        return None

    def is_callable(self, value: Value) -> bool | None:
        return None

    def get_undefined_name(self, name: str, node: ast.AST) -> Value:
        return External(name, False, self.interpreter.create_gap(GapReason.UNDEFINED_NAME, node, name))

    def has_function(self, name: str) -> bool:
        """Whether the domain models the external function `name` as a decorator too."""
        return False

    def is_known_package(self, name: str) -> bool:
        """Whether importing the package is assumed to succeed."""
        return False

    # Listeners.

    def on_import(self, package: str) -> None:
        """A package from outside the project is imported."""

    def on_widen(self, values: AbstractSequence[Value], widened: Value) -> None:
        """The unknown value `widened` replaces `values`, of which there are too many."""

    def on_bind(self, name: str, value: Value) -> None:
        """`value` is stored in a variable, an attribute or a dictionary entry with this name."""

    def on_assign(self, target: ast.expr, value: Value) -> Value:
        """An assignment runs under `control`. Returns the value to store."""
        return value

    def on_update(self, node: ast.AugAssign, previous: Value, result: Value) -> Value:
        """An augmented assignment computed `result`. Returns the value to store."""
        return result

    def on_loop_test(self, test: ast.expr, variables: Iterable[object]) -> None:
        """An undecided `test` inside a loop has these `variables` in the path condition."""

    def on_branch(self, node: ast.If | ast.IfExp, provenance: Provenance) -> Provenance:
        """A test with this provenance is undecided. Returns the marks to add to `control`."""
        return NO_PROVENANCE

    def on_select(self, test: Value, result: Value) -> Value:
        """A conditional expression chose `result` by the undecided `test`."""
        return result

    def on_assert(self, provenance: Provenance) -> None:
        """A test with this provenance is asserted."""

    def on_loop_exit(self, provenance: Provenance) -> None:
        """A loop is left early, under a test with this provenance."""

    def enter_loop(self, iterable: Value | None) -> AbstractContextManager[Loop]:
        return nullcontext(Loop(self.interpreter.paths.condition))

    def on_iteration(self, loop: Loop, iterable: Sequence, item: Value) -> Value:
        """Returns the loop variable for an arbitrary iteration, given one representative `item`."""
        return self.interpreter.generalize(item, iterable.provenance | {loop})

    def get_keys_provenance(self, dictionary: Container) -> Provenance:
        """Returns the marks that decide which keys an open `dictionary` has."""
        return dictionary.collect_provenance()

    def on_item_store(self, owner: Value, key: Value | None, value: Value) -> None:
        """Called inside a summarised loop before `owner[key] = value`, or without `key` before `owner + value`."""

    def on_append(self, container: Container, item: Value, node: ast.AST) -> Value:
        """Returns the item to add to `container`."""
        return item

    def get_membership_provenance(self) -> Provenance:
        """Return the part of `control` that a container inherits when it gains or loses a member."""
        return NO_PROVENANCE

    def get_key_provenance(self, key: Value, keeps_loops: bool = False) -> Provenance:
        """Return the provenance that passes from `key` to the item or container that it selects from."""
        return key.collect_provenance()

    def on_comprehension(self, node: ast.expr, iterable: Value) -> Value | None:
        """May return the result of a comprehension over one of the domain's values."""
        return None

    def on_filter(self, result: Container, provenance: Provenance) -> None:
        """A test with this provenance filters the members of a comprehension's `result`."""

    def on_generator(self, result: Container, iterable: Value) -> None:
        """A comprehension has added members for `iterable` to `result`."""

    def on_arguments(self, method_name: str, call: Call, event_index: int) -> None:
        """The arguments of a method call were evaluated, which recorded the events from `event_index` on."""

    def on_sorted_item(self, sequence: Sequence, key: Value, node: ast.AST) -> None:
        """An item of a sorted sequence is read."""

    def on_call(self, function: Value, call: Call, proceed: Callable[[], Value]) -> Value:
        """A function or an instance that the program defines is called. `proceed` analyses the call."""
        return proceed()

    def on_method_call(
        self, instance: Instance, name: str, call: Call, proceed: Callable[[], Value]
    ) -> Value:
        return proceed()

    def on_instantiate(self, instance: Instance, call: Call, initialize: Callable[[], object]) -> None:
        initialize()

    def on_base_initialization(self, instance: Instance, call: Call) -> None:
        """`super().__init__` reaches a class from outside the project."""

    def on_with(self, node: ast.With | ast.AsyncWith, start: int, end: int) -> None:
        """The body of `node` ran between two readings of the clock."""


class Context(ABC):
    """The operations are abstract so that the modules which implement them need not import one another."""

    def __init__(
        self,
        main: Module,
        importer: Importer,
        library: Library,
        domain: Domain,
        predecessor: Context | None = None,
    ) -> None:
        """The values of a `predecessor`, a program that has ended, remain valid in this one."""
        self.main, self.importer, self.library, self.domain = main, importer, library, domain
        self.paths: Paths = predecessor.paths if predecessor else Paths(domain.merge_values, self._widen)
        self.paths.widen = self._widen
        self.heap = self.paths.heap
        self._inherited_branch_count = self.paths.branch_count
        self.remaining_budget = STATEMENT_BUDGET
        self.reserved_budget = 0  # no call is analysed once only this much remains
        self.call_costs: defaultdict[tuple[ast.AST, bool], CallCost] = defaultdict(CallCost)

        self.observed: ObservedPath | None = None
        self.invocation = Invocation(main.path)
        self.scope = main.scope
        self.statement: ast.AST = ast.Pass(lineno=1, col_offset=0, end_lineno=1, end_col_offset=0)
        self.frames: list[Frame] = []
        self.constructions: dict[Value, Frame] = {}  # the outermost `__init__` call of each instance
        self.loops: tuple[Loop, ...] = ()  # the enclosing summarised loops
        self.loop_target: object = None  # of `break` and `continue`
        self.unroll_factor = 1  # the product of the lengths of the enclosing unrolled loops
        self.control = NO_PROVENANCE  # of the undecided tests that enclose the statement
        self.handlers: tuple[Callable[[Value], bool], ...] = ()  # each tells whether it catches an exception
        self.current_exception: Value | None = None

        self.read_values: set[Value] | None = None  # collected inside a summarised loop
        self.is_speculating = False  # inside a loop that must only compute constants
        self.environment = Record()  # the environment variables that the program has assigned
        self.is_in_eval = False  # a nested `eval` is not analysed, since it could recurse without a limit
        self.overridden_tests: set[ast.AST] = set()  # those that have been analysed with an option overridden
        self.summarised_loops: set[ast.AST] = set()  # those where speculation failed
        self.external_operation_count = 0  # of operations that may raise an exception
        self.definitions: list[Function | Class] = []  # of the main module
        self.executed: set[ast.AST] = set()
        self.called_nodes: set[ast.AST] = set()
        self.recorded_values: deque[tuple[ast.expr, Value]] = deque(maxlen=0)  # see `Facts`
        self.recorded_callers: defaultdict[ast.AST, set[ast.AST]] = defaultdict(set)
        self.last_return: tuple[Source, ast.AST] | None = None
        self.recent_equalities: defaultdict[Hashable, deque[Term]] = defaultdict(lambda: deque(maxlen=8))
        self.has_widened = False  # a value became unknown because it had too many alternatives
        self.exhausted_at: int | None = None  # the clock when a budget first caused a call to be skipped
        self._terms: dict[Hashable, Term] = predecessor._terms if predecessor else {}

    @abstractmethod
    def evaluate(self, node: ast.expr) -> Value: ...

    @abstractmethod
    def execute(self, body: AbstractSequence[ast.stmt]) -> Value: ...

    @abstractmethod
    def call(self, function: Value, call: Call) -> Value: ...

    @abstractmethod
    def call_method(self, receiver: Value, name: str, call: Call) -> Value: ...

    @property
    def statement_count(self) -> int:
        """How many statements have been analysed."""
        return STATEMENT_BUDGET - self.remaining_budget

    @property
    def effort(self) -> int:
        """The statement count, or the branch count if case splits have made that larger."""
        return max(self.statement_count, self.paths.branch_count - self._inherited_branch_count)

    @property
    def source(self) -> Source:
        source = self.scope.module.source
        assert source is not None
        return source

    def list_call_ends(self) -> tuple[tuple[int | None, int | None], ...]:
        """Return the end line and offset of each active call, to compare with the stacks of an observed run."""
        nodes = [frame.call.node for frame in self.frames] if self.observed else []
        return tuple(
            (getattr(node, "end_lineno", None), getattr(node, "end_col_offset", None)) for node in nodes
        )

    def bind(self, name: str, value: Value) -> None:
        scope = self.scope
        self.heap.write(scope.outer_names.get(name, scope), name, value)

    def intern(self, operator: str, *operands: Hashable) -> Term:
        key = operator, operands
        term = self._terms.get(key)
        if term is None:
            term = self._terms[key] = Term(operator, operands)
        return term

    def create_gap(self, reason: GapReason, node: ast.AST, subject: str = "") -> GapMark:
        return GapMark(reason, self.source, node, subject)

    def create_unknown(
        self, reason: GapReason, node: ast.AST, subject: str = "", provenance: Provenance = NO_PROVENANCE
    ) -> Symbol:
        return self.domain.create_unknown(self.create_gap(reason, node, subject), provenance)

    def create_option(self, name: str, default: Any, node: ast.AST) -> OptionValue:
        """Return the value of an option. Each reading of one name in one program has the same term."""
        symbol = self.create_unknown(GapReason.UNKNOWN_ARGUMENT, node, name)
        if type(default) in (bool, int, float):
            symbol = self.domain.create_symbol(is_integer=type(default) is int)
        symbol.name = name
        symbol.set_term(self.intern("option", name, self.main))
        return OptionValue(self.paths, default, Option(name), symbol)

    def note_external_operation(self) -> None:
        """Call this before an operation that the domain performs."""
        if self.is_speculating:
            raise SummaryRequest
        self.external_operation_count += 1

    def read_content(self, container: Container) -> Content:
        """Return the content for a decision that a later iteration may take differently."""
        if self.read_values is not None:
            self.read_values.add(container.stored)
        return container.content

    def is_repeated_for(self, container: Container) -> bool:
        """Whether the current statement runs an unknown number of times during the life of `container`."""
        return bool(self.loops) and self.loops[-1].order > container.created_at

    def raise_exception(self, exception: Value) -> None:
        """Leave the current path. Only a path that some handler resumes needs its state."""
        if any(catches(exception) for catches in self.handlers):
            raise Jump("raise", None, exception)
        raise PathEnded

    def generalize(self, value: Value, provenance: Provenance) -> Value:
        """Return what a variable holds in an arbitrary iteration, if it holds `value` in one."""
        if isinstance(value, Constant):
            if isinstance(value.value, str):
                return create_unknown_string(provenance)
            return self.domain.create_symbol(provenance)
        if isinstance(value, PartialString):
            return PartialString(value.pieces, value.provenance | provenance)
        if isinstance(value, Sequence) and value.kind != "iterator" and type(value.stored) is Content:
            if not value.is_open:
                return self._generalize_items(value, provenance, 4 * MAX_ITEMS)
            return value
        return self.domain.generalize(value, provenance)

    def _generalize_items(self, sequence: Sequence, provenance: Provenance, max_size: int) -> Value:
        """Nested sequences share `max_size`, since they may be cyclic."""
        content = sequence.stored
        if (
            type(content) is not Content
            or content.is_open
            or sequence.kind == "iterator"
            or len(content.items) > max_size
        ):
            return sequence
        item_size = (max_size - 1) // max(len(content.items), 2)
        return sequence.derive(
            self._generalize_items(item, provenance, item_size)
            if isinstance(item, Sequence)
            else self.generalize(item, provenance)
            for item in content.items
        )

    def _widen(self, values: AbstractSequence[Value]) -> Value:
        provenance = collect_provenance(values)
        if contents := [value for value in values if isinstance(value, Content)]:
            return merge_contents(contents)
        if all(
            isinstance(value, PartialString) or type(getattr(value, "value", 0)) is str for value in values
        ):
            return create_unknown_string(provenance)
        if all(isinstance(value, Constant) for value in values):
            return self.domain.create_symbol(provenance)
        widened = self.create_unknown(GapReason.TOO_MANY_PATHS, self.statement, provenance=provenance)
        self.domain.on_widen(values, widened)
        self.has_widened = True
        return widened
