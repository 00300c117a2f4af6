"""Scopes, modules, functions, classes and instances."""

import ast
from collections.abc import Callable, Hashable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from heldout.sources import Source
from heldout.static.interpreter.containers import Identified
from heldout.static.interpreter.heap import HeapObject, read_clock
from heldout.static.interpreter.values import Call, Constant, External, Value

type FunctionNode = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda


class Scope(HeapObject):
    slots: dict[str, Value]
    is_captured = False  # by a closure, so it outlives its call
    is_class_body = False
    is_comprehension = False
    private_prefix = ""  # that the enclosing class adds to a name such as `__x`
    methods: list[Function]  # that a class body has defined

    def __init__(self, module: Module, parent: Scope | None = None) -> None:
        self.module, self.parent, self.created_at = module, parent, read_clock()
        self.slots = {}
        self.outer_names: dict[str, Scope] = {}  # declared `global` or `nonlocal`

    def find_defining_scope(self, name: str) -> Scope | None:
        scope: Scope | None = self.outer_names.get(name, self)
        while scope is not None and name not in scope.slots:
            declared = scope.outer_names.get(name, scope)
            scope = scope.parent if declared is scope else declared
        return scope

    def mangle_name(self, name: str) -> str:
        """Return the attribute name that `name`, which starts with two underscores, stands for here."""
        scope: Scope | None = self
        while scope and not scope.private_prefix:
            scope = scope.parent
        return scope.private_prefix + name if scope and not name.endswith("__") else name


class Module(Identified):
    """A project file, or a package directory without one. It is executed when a member is first used."""

    def __init__(self, path: Path, name: str) -> None:
        self.path, self.name = path, name
        self.source: Source | None = None
        self.scope = Scope(self)
        self.star_imports: list[Module] = []
        self.external_star_imports: list[str] = []
        self.is_loaded = False

    @cached_property
    def directory(self) -> Path:
        return self.path.parent

    @cached_property
    def package_directory(self) -> Path | None:
        return self.directory if self.path.name == "__init__.py" else None


class LazyMember(Value):
    """A name that was imported from a project module and has not been used yet."""

    def __init__(self, module: Module, name: str) -> None:
        self.module, self.name = module, name


class Namespace(Identified, HeapObject):
    """An object with assignable attributes."""

    slots: dict[str, Value]

    def __init__(self) -> None:
        self.slots, self.created_at = {}, read_clock()


class Function(Namespace):
    owner: Class | None = None  # the class whose body defines it
    is_wrapped = False  # by a decorator that is not analysed, and may supply the arguments

    def __init__(self, node: FunctionNode, scope: Scope, defaults: dict[str, Value]) -> None:
        super().__init__()
        self.node, self.scope, self.defaults = node, scope, defaults

    @property
    def name(self) -> str:
        return getattr(self.node, "name", "<lambda>")


class Partial(Identified):
    """A callable with leading arguments: a bound method, or a `functools.partial`."""

    def __init__(self, function: Value, args: list[Value], kwargs: dict[str, Value] | None = None) -> None:
        self.function, self.args, self.kwargs = function, args, kwargs or {}


class ExternalMethod(Identified):
    """A method of a built-in or library object, used as a value."""

    def __init__(self, receiver: Value, name: str) -> None:
        self.receiver, self.name = receiver, name


class NativeFunction(Namespace):
    """A callable that a model of the standard library creates."""

    def __init__(self, run: Callable[[Call], Value], is_method: bool = False) -> None:
        super().__init__()
        self.run, self.is_method = run, is_method


def create_native_object(**methods: Callable[[Call], Value]) -> Namespace:
    created = Namespace()
    created.slots = {name: NativeFunction(method) for name, method in methods.items()}
    return created


class MethodWrapper(Value):
    """A `staticmethod` or a `classmethod`."""

    def __init__(self, function: Value, binds_class: bool) -> None:
        self.function, self.binds_class = function, binds_class


class Property(Value):
    def __init__(self, getter: Value, setter: Value | None = None, is_cached: bool = False) -> None:
        self.getter, self.setter, self.is_cached = getter, setter, is_cached


class FieldDefault(Identified):
    """The `default_factory` of a dataclass field, or `enum.auto()` if there is no factory."""

    def __init__(self, factory: Value | None, kind: str = "") -> None:
        self.factory, self.kind = factory, kind


class Class(Namespace):
    metaclass: Class | None = None
    scope: Scope | None = None  # in which the `class` statement ran
    methods: Sequence[Function] = ()  # that its own body defines, before decoration

    def __init__(self, name: str, bases: Sequence[Value] = (), fields: Sequence[str] = ()) -> None:
        super().__init__()
        self.name, self.bases = name, bases
        parents = [base for base in bases if isinstance(base, Class)]
        self.mro: list[Class] = [self, *_linearize(parents)]
        self.subclasses: list[Class] = []
        self.external_bases: list[External] = [base for base in bases if isinstance(base, External)]
        self.has_unknown_base = not all(isinstance(base, (Class, External)) for base in bases)
        self.is_dataclass, self.own_fields = False, list(fields)
        self.field_kinds: dict[str, str] = {}  # "keyword", "computed" or "parameter", unless positional
        self.annotations: dict[str, ast.expr] = {}  # of its own fields
        self.members: dict[str, EnumMember] = {}
        for parent in parents:
            parent.subclasses.append(self)
            self.field_kinds = parent.field_kinds | self.field_kinds
            self.external_bases += parent.external_bases
            self.has_unknown_base |= parent.has_unknown_base
        self.is_hashed_by_fields = self.derives_from("NamedTuple")
        inherited = [field for ancestor in reversed(self.mro[1:]) for field in ancestor.fields]
        self.fields: list[str] = list(dict.fromkeys([*inherited, *fields]))

    def find(self, name: str, after: Class | None = None) -> Value | None:
        """Look `name` up along the MRO, starting behind the class `after`."""
        for ancestor in self.mro[self.mro.index(after) + 1 :] if after in self.mro else self.mro:
            if name in ancestor.slots:
                return ancestor.slots[name]
        return None

    def derives_from(self, *short_names: str) -> bool:
        return any(base.short_name in short_names for base in self.external_bases)


def _linearize(parents: list[Class]) -> list[Class]:
    """Return the C3 linearization of `parents`. An inconsistent hierarchy falls back to depth-first order."""
    pending = [order for order in (*(parent.mro for parent in parents), parents) if order]
    merged: list[Class] = []
    while pending:
        heads = (order[0] for order in pending)
        head = next(
            (head for head in heads if not any(head in order[1:] for order in pending)), pending[0][0]
        )
        merged.append(head)
        pending = [rest for order in pending if (rest := [cls for cls in order if cls is not head])]
    return merged


class Instance(Namespace):
    payload: Value | None = None  # the list or dictionary of a subclass of one
    extension: Any = None  # state that the domain attaches

    def __init__(self, cls: Class) -> None:
        super().__init__()
        self.cls = cls

    def _get_key_values(self) -> list[Any] | None:
        """Return the field values of an immutable record, if they are constants."""
        values = [self.slots.get(field) for field in self.cls.fields]
        is_constant = self.cls.is_hashed_by_fields and all(isinstance(value, Constant) for value in values)
        return [value.term for value in values if value] if is_constant else None

    @property
    def term(self) -> Hashable:
        if (values := self._get_key_values()) is None:
            return self
        return tuple(values) if self.payload else (self.cls, *values)

    @property
    def is_concrete(self) -> bool:
        if self.cls.derives_from("str", "int", "tuple", "frozenset"):
            return False
        return not self.cls.find("__eq__") and not (self.cls.is_hashed_by_fields and self.term is self)


class EnumMember(Constant):
    """`value` is the member's own value in a `StrEnum` or an `IntEnum`, and otherwise a unique key."""

    def __init__(self, value: Any, cls: Class, name: str, payload: Value) -> None:
        self.value, self.cls, self.name, self.payload = value, cls, name, payload


class Super(Value):
    def __init__(self, receiver: Instance | Class, owner: Class) -> None:
        self.receiver, self.owner = receiver, owner


class ExceptionValue(Identified):
    """An instance of a built-in or library exception class."""

    cause: Value | None = None

    def __init__(self, class_name: str, args: Sequence[Value] = ()) -> None:
        self.class_name, self.args = class_name, args


class ContextManager(Identified):
    """A context manager from the standard library. `run` is given the body of the `with` statement."""

    def __init__(self, run: Callable[[Callable[[Value], None]], object]) -> None:
        self.run = run
