"""Lists, tuples, sets, iterators and dictionaries. Each has one slot, which holds its immutable content."""

from collections.abc import Hashable, Iterable, Iterator, Mapping
from itertools import islice
from typing import Any, Literal

from heldout.static.interpreter.heap import Cases, HeapObject, Join, read_clock
from heldout.static.interpreter.paths import Alternatives, OptionValue, list_cases
from heldout.static.interpreter.provenance import NO_PROVENANCE, Provenance
from heldout.static.interpreter.values import Constant, External, Value

MAX_ITEMS = 256  # that one container holds; beyond that it is open
MAX_DEPTH = 6  # to which nested containers are searched
MAX_CONTENT_ALTERNATIVES = 4

type SequenceKind = Literal["list", "tuple", "set", "iterator", "range"]
type Entries = Mapping[Hashable, tuple[Value, Value]]


class Content(Value):
    """The members of an open container stand for an unknown number of others."""

    is_widened_without_gap = True
    is_ordered = True  # False if any item may be at any index
    presence: Mapping[Hashable, Value] = {}  # whether an optional key is present, if a join recorded that

    def __init__(
        self,
        items: tuple[Value, ...] = (),
        is_open: bool = False,
        provenance: Provenance = NO_PROVENANCE,
        entries: Entries | None = None,
        optional_keys: frozenset[Hashable] = frozenset(),
    ) -> None:
        self.items, self.is_open, self.provenance = items, is_open, provenance
        self.entries = entries or {}  # of a dictionary: the key and the value, by `get_key`
        self.optional_keys = optional_keys  # those that are present on some paths only

    def get_presence(self, entry_key: Hashable) -> Value | None:
        """Return whether a key is present, as a value that may differ by path, or None if that is unknown."""
        if entry_key in self.optional_keys:
            return self.presence.get(entry_key)
        is_present = entry_key in self.entries
        return Constant(is_present) if is_present or not self.is_open else None


def get_key(value: Value) -> Hashable:
    """Return the key under which a dictionary or a set holds `value`."""
    key: Hashable = value.value if type(value) is OptionValue else value.term
    return key


class Container(Value, HeapObject):
    stored: Value  # a `Content`, or alternatives of such
    source: Value | None = None  # the iterable that it was built from
    extension: Any = None  # state that the domain attaches
    name = ""  # that the domain has seen it stored under

    def read_slot(self, key: Hashable) -> Value:
        return self.stored

    def write_slot(self, key: Hashable, value: Value) -> None:
        self.stored = value

    @property
    def content(self) -> Content:
        content = self.stored if type(self.stored) is Content else self.stored.resolve()
        assert isinstance(content, Content)
        return content

    @property
    def is_open(self) -> bool:
        return self.content.is_open

    @property
    def provenance(self) -> Provenance:  # type: ignore[override]
        """What decided which members are present, apart from the members' own provenance."""
        return self.stored.collect_provenance()

    def iterate_members(self) -> Iterator[Value]:
        """Yield each value that the container may hold, without a case split."""
        for content in list_cases(self.stored):
            assert isinstance(content, Content)
            for member in content.items or [value for _, value in content.entries.values()]:
                if type(member) is Alternatives:
                    yield from _flatten_cases(member)
                else:
                    yield member

    def collect_leaves(self) -> list[Value]:
        """Return the members of this container and of nested ones, other than containers."""
        leaves: list[Value] = []
        level: dict[Container, None] = {self: None}
        for _ in range(MAX_DEPTH):
            members = islice((member for outer in level for member in outer.iterate_members()), MAX_ITEMS)
            level = {}
            for member in members:
                if isinstance(member, Container):
                    level[member] = None
                else:
                    leaves.append(member)
            if not level:
                break
        return leaves

    def collect_provenance(self) -> Provenance:
        leaves = self.collect_leaves()
        return self.provenance.union(
            *[leaf.collect_provenance() for leaf in leaves if type(leaf) is not Constant]
        )


def _flatten_cases(alternatives: Alternatives) -> Iterator[Value]:
    for value in alternatives.get_feasible_values():
        if type(value) is Alternatives:
            yield from _flatten_cases(value)
        else:
            yield value


def _flatten_contents(cases: Cases[Value]) -> Cases[Content]:
    flat = []
    for guard, stored in cases:
        nested = stored.get_feasible_cases() if isinstance(stored, Alternatives) else [(guard, stored)]
        flat += [(guard & inner, content) for inner, content in nested if guard.is_compatible(inner)]
    return [(guard, content) for guard, content in flat if isinstance(content, Content)]


def merge_contents(contents: Iterable[Content]) -> Content:
    """Return an open content with the items of all `contents`."""
    items: dict[Value, None] = {}
    provenance = NO_PROVENANCE
    for content in contents:
        items |= dict.fromkeys(content.items)
        provenance |= content.provenance
    merged = Content(tuple(items)[:MAX_ITEMS], True, provenance)
    merged.is_ordered = False
    return merged


class Sequence(Container):
    """A list, tuple, set, range or iterator."""

    sort_provenance: Provenance | None = None  # set once it is sorted: the provenance of the sort keys
    max_length: int | None = None  # of a deque
    return_value: Value | None = None  # of a generator

    def __init__(
        self,
        items: Iterable[Value] = (),
        kind: SequenceKind = "list",
        is_open: bool = False,
        provenance: Provenance = NO_PROVENANCE,
    ) -> None:
        items = tuple(items)
        if len(items) > MAX_ITEMS:
            items, is_open = items[:MAX_ITEMS], True
        self.stored, self.kind, self.created_at = Content(items, is_open, provenance), kind, read_clock()

    @property
    def items(self) -> tuple[Value, ...]:
        return self.content.items

    def resolve_items(self) -> list[Value]:
        return [item.resolve() for item in self.content.items]

    @property
    def term(self) -> Hashable:
        return self._compute_term(4 * MAX_ITEMS)

    def _compute_term(self, max_size: int) -> Hashable:
        """Nested tuples share `max_size`, since `pair = pair, pair` in a loop doubles the size."""
        content = self.stored
        if not isinstance(content, Content) or content.is_open or len(content.items) > max_size:
            return content
        item_size = (max_size - 1) // max(len(content.items), 2)
        terms = (
            (item._compute_term(item_size) if item.kind == "tuple" else item)
            if isinstance(item, Sequence)
            else item.term
            for item in content.items
        )
        return frozenset(terms) if self.kind == "set" else tuple(terms)

    def derive(self, items: Iterable[Value], kind: SequenceKind | None = None) -> Sequence:
        """Return a sequence with one item for each of this one's."""
        content = self.content
        derived = Sequence(items, kind or self.kind, content.is_open, content.provenance)
        derived.content.is_ordered = content.is_ordered
        derived.source, derived.sort_provenance = self.source, self.sort_provenance
        return derived

    def join_slot(self, key: Hashable, cases: Cases[Value], join: Join) -> Value:
        flat = _flatten_contents(cases)
        contents = list({content: None for _, content in flat})
        if len(contents) <= 1:
            return contents[0] if contents else cases[0][1]
        if any(content.is_open for content in contents):
            return merge_contents(contents)
        if len({len(content.items) for content in contents}) > 1:
            joined: Value = join(flat) if len(flat) <= MAX_CONTENT_ALTERNATIVES else merge_contents(contents)
            return joined
        columns = range(len(contents[0].items))
        items = tuple(join([(guard, content.items[index]) for guard, content in flat]) for index in columns)
        merged = Content(items, False, NO_PROVENANCE.union(*(content.provenance for content in contents)))
        merged.is_ordered = all(content.is_ordered for content in contents)
        return merged


def create_tuple(*items: Value) -> Sequence:
    return Sequence(items, "tuple")


class Dictionary(Container):
    factory: Value | None = None  # of a `defaultdict`
    is_counter = False
    is_namespace = False  # writes reach the attributes of `source`

    def __init__(
        self,
        pairs: Iterable[tuple[Value, Value]] = (),
        is_open: bool = False,
        provenance: Provenance = NO_PROVENANCE,
    ) -> None:
        entries = {get_key(key): (key, value) for key, value in pairs}
        is_open = is_open or not all(is_concrete_key(key) for key, _ in entries.values())
        self.stored, self.created_at = Content((), is_open, provenance, entries), read_clock()

    @property
    def pairs(self) -> list[tuple[Value, Value]]:
        return list(self.content.entries.values())

    def get_keywords(self) -> dict[str, Value]:
        """Return the entries that have string keys."""
        return {str(key): value for key, (_, value) in self.content.entries.items() if isinstance(key, str)}

    def copy(self) -> Dictionary:
        copied = Dictionary()
        copied.stored, copied.factory = self.stored, self.factory
        return copied

    def join_slot(self, key: Hashable, cases: Cases[Content], join: Join) -> Content:
        entries, optional_keys, presence = {}, set[Hashable](), {}
        for entry_key in {entry_key: None for _, content in cases for entry_key in content.entries}:
            present = [
                (guard, content.entries[entry_key])
                for guard, content in cases
                if entry_key in content.entries
            ]
            entries[entry_key] = present[0][1][0], join([(guard, value) for guard, (_, value) in present])
            if len(present) < len(cases) or any(entry_key in content.optional_keys for _, content in cases):
                optional_keys.add(entry_key)
                flags = [
                    (guard, flag) for guard, content in cases if (flag := content.get_presence(entry_key))
                ]
                if len(flags) == len(cases):
                    presence[entry_key] = join(flags)
        joined = Content(
            (),
            any(content.is_open for _, content in cases),
            NO_PROVENANCE.union(*(content.provenance for _, content in cases)),
            entries,
            frozenset(optional_keys),
        )
        joined.presence = presence
        return joined


def create_dictionary(keywords: Mapping[str, Value]) -> Dictionary:
    return Dictionary((Constant(name), value) for name, value in keywords.items())


class Identified(Value):
    """An object that equals only itself, so that it is a concrete dictionary key."""

    @property
    def is_concrete(self) -> bool:
        return True


def is_concrete_key(key: Value, max_size: int = 4 * MAX_ITEMS) -> bool:
    """Whether `key` certainly differs from each concrete key with another term."""
    if isinstance(key, Sequence):
        if type(key.stored) is not Content or key.is_open or len(key.items) > max_size:
            return False
        item_size = (max_size - 1) // max(len(key.items), 2)
        return all(is_concrete_key(item, item_size) for item in key.items)
    if isinstance(key, Identified):
        return key.is_concrete
    return isinstance(key, Constant) or (isinstance(key, External) and key.is_defined and "." not in key.name)
