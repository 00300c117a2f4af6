"""Attribute access, with the descriptor protocol."""

import ast
from pathlib import PurePosixPath

from heldout.gaps import GapReason
from heldout.static.interpreter import imports
from heldout.static.interpreter.constants import fold_constants, raise_if_handled
from heldout.static.interpreter.containers import (
    Container,
    Dictionary,
    Sequence,
    create_dictionary,
    create_tuple,
)
from heldout.static.interpreter.context import Context
from heldout.static.interpreter.mutation import store_entry
from heldout.static.interpreter.objects import (
    Class,
    EnumMember,
    ExceptionValue,
    ExternalMethod,
    Function,
    Instance,
    LazyMember,
    MethodWrapper,
    Module,
    Namespace,
    NativeFunction,
    Partial,
    Property,
    Super,
)
from heldout.static.interpreter.paths import Alternatives, OptionValue, PathEnded
from heldout.static.interpreter.values import (
    NONE,
    Call,
    Constant,
    External,
    PartialString,
    Symbol,
    Value,
    create_unknown_string,
)

_PATH_PROPERTIES = frozenset({"name", "stem", "suffix", "suffixes", "parent", "parts"})


def resolve_receiver(value: Value) -> Value:
    """Resolve a value that is about to be dereferenced. A path on which it is None would raise."""
    resolved = value.resolve()
    if type(value) is Alternatives and type(resolved) is Constant and resolved.value is None:
        paths = value.paths
        if paths.fork_depth and any(case is not resolved for _, case in value.cases):
            raise PathEnded
    return resolved


def get_attribute_name(context: Context, node: ast.Attribute) -> str:
    name = node.attr
    return context.scope.mangle_name(name) if name[:2] == "__" else name


def delete_attribute(context: Context, owner: Value, name: str) -> Value:
    if isinstance(owner := owner.resolve(), Namespace):
        context.heap.write(owner, name, None)
    return NONE


def bind_member(context: Context, member: Value, receiver: Value | None, cls: Class, node: ast.AST) -> Value:
    """Apply the descriptor protocol to a member of `cls`. `receiver` is None for access through the class."""
    member = member.resolve()
    if isinstance(member, MethodWrapper):
        return Partial(member.function, [cls]) if member.binds_class else member.function
    if isinstance(member, Instance) and member.cls.find("__get__"):
        return context.call_method(member, "__get__", Call(node, [receiver or NONE, cls]))
    if receiver is None:
        return member
    if isinstance(member, Function) or (isinstance(member, NativeFunction) and member.is_method):
        return Partial(member, [receiver])
    return context.call(member.getter, Call(node, [receiver])) if isinstance(member, Property) else member


def find_attribute(context: Context, owner: Value, name: str, node: ast.AST) -> Value | None:
    """Return an attribute that the program's own classes and assignments define."""
    found: Value | None = None
    if isinstance(owner, Instance):
        found, member = owner.slots.get(name), owner.cls.find(name)
        if isinstance(shared := owner.slots.get("__dict__"), Dictionary) and name in shared.content.entries:
            found = shared.content.entries[name][1]
        if member is not None and (found is None or _is_data_descriptor(member)):
            found = bind_member(context, member, owner, owner.cls, node)
            if isinstance(member, Property) and member.is_cached:
                context.heap.write(owner, name, found)
        elif found is None and name in ("__class__", "__dict__"):
            found = owner.cls if name == "__class__" else create_dictionary(owner.slots)
            if isinstance(found, Dictionary):
                found.source, found.is_namespace = owner, True
        elif found is None and name == "_fields" and owner.payload:
            found = _get_class_attribute(owner.cls, name)
    elif isinstance(owner, Class):
        member = owner.find(name)
        found = (
            bind_member(context, member, None, owner, node) if member else _get_class_attribute(owner, name)
        )
        if found is None and owner.metaclass and (member := owner.metaclass.find(name)):
            found = bind_member(context, member, owner, owner.metaclass, node)
    elif isinstance(owner, Super):
        receiver = owner.receiver
        cls = receiver if isinstance(receiver, Class) else receiver.cls
        if member := cls.find(name, after=owner.owner):
            found = bind_member(context, member, None if receiver is cls else receiver, cls, node)
    elif isinstance(owner, EnumMember):
        if name in ("name", "value"):
            found = Constant(owner.name) if name == "name" else owner.payload
        elif member := owner.cls.find(name):
            found = bind_member(context, member, owner, owner.cls, node)
    elif isinstance(owner, Namespace):
        found = owner.slots.get(name)
        if found is None and isinstance(owner, Function) and name in ("__name__", "__qualname__"):
            found = Constant(owner.name)
        elif found is None and isinstance(owner, Function) and name == "__defaults__":
            found = create_tuple(*list(owner.defaults.values())[: len(owner.node.args.defaults)])
    if found is not None and context.read_values is not None:
        context.read_values.add(found)
    return found


def _is_data_descriptor(member: Value) -> bool:
    if isinstance(member, Property):
        return not member.is_cached
    return isinstance(member, Instance) and member.cls.find("__set__") is not None


def _get_class_attribute(cls: Class, name: str) -> Value | None:
    match name:
        case "__name__" | "__qualname__":
            return Constant(cls.name)
        case "__mro__":
            return create_tuple(*cls.mro, External("object"))
        case "__bases__":
            return create_tuple(*cls.bases or [External("object")])
        case "__dict__":
            return create_dictionary(cls.slots)
        case "__members__":
            return create_dictionary(cls.members)
        case "_fields":
            return create_tuple(*map(Constant, cls.fields))
        case "__subclasses__":
            return NativeFunction(lambda call: Sequence(cls.subclasses))
    return None


def find_dynamic_attribute(context: Context, owner: Value, name: str, node: ast.AST) -> Value | None:
    if isinstance(owner, Instance) and (hook := owner.cls.find("__getattr__")):
        return context.call(hook, Call(node, [owner, Constant(name)]))
    return None


def has_all_attributes_known(owner: Value) -> bool:
    cls = owner.cls if isinstance(owner, Instance) else owner
    if not isinstance(cls, Class) or cls.has_unknown_base:
        return False
    return all(
        base.short_name in ("object", "ABC", "Exception", "Generic", "Protocol")
        for base in cls.external_bases
    )


def get_attribute(context: Context, owner: Value, name: str, node: ast.AST) -> Value:
    owner = resolve_receiver(owner)
    if isinstance(owner, External):
        qualified = f"{owner.name}.{name}"
        if name == "__name__":
            return Constant(owner.short_name)
        return context.library.get_attribute(context, qualified) or External(
            qualified, owner.is_defined, owner.gap
        )
    if isinstance(owner, Module):
        if name == "__dict__":
            return context.call(External(imports.MODULE_DICTIONARY), Call(node, [owner]))
        return imports.get_member(context, owner, name, node)
    if isinstance(owner, Symbol):
        return _get_symbol_attribute(context, owner, name, node)
    if isinstance(owner, Instance) and (hook := _find_inactive_hook(context, owner, "__getattribute__")):
        return context.call(hook, Call(node, [owner, Constant(name)]))
    if found := find_attribute(context, owner, name, node) or find_dynamic_attribute(
        context, owner, name, node
    ):
        return found
    if isinstance(owner, Constant) and isinstance(owner.value, PurePosixPath):
        if name == "parents":
            return Sequence(map(Constant, owner.value.parents), "tuple")
        if name in _PATH_PROPERTIES and (
            found := fold_constants(context, name, lambda path: getattr(path, name), Call(node, [owner]))
        ):
            return found
    if isinstance(owner, OptionValue) and owner.value is None:
        return get_attribute(context, owner.symbol, name, node)
    if isinstance(owner, Container) or (isinstance(owner, Constant) and hasattr(owner.value, name)):
        is_method = any(hasattr(kind, name) for kind in (list, dict, set, str))
        return ExternalMethod(owner, name) if is_method else context.domain.get_attribute(owner, name, node)
    if isinstance(owner, PartialString):
        return owner if name in ("name", "stem") else create_unknown_string(owner.provenance)
    if isinstance(owner, ExceptionValue) and name == "args":
        return create_tuple(*owner.args)
    if isinstance(owner, ExceptionValue) and (owner.class_name, name) == ("StopIteration", "value"):
        return owner.args[0] if owner.args else NONE
    if isinstance(owner, ExceptionValue) and name == "__cause__":
        return owner.cause or NONE
    if isinstance(owner, Property) and name == "fget":
        return owner.getter
    if isinstance(owner, Partial) and name in ("args", "keywords"):
        return create_tuple(*owner.args) if name == "args" else create_dictionary(owner.kwargs)
    if isinstance(owner, Property) and name in ("setter", "getter", "deleter"):
        getter = owner.getter
        return NativeFunction(lambda call: Property(getter, call.args[0]) if name == "setter" else owner)
    if isinstance(owner, Partial):
        return get_attribute(context, owner.function, name, node) if name != "func" else owner.function
    if isinstance(owner, Instance) and owner.payload and hasattr(dict, name) | hasattr(list, name):
        return ExternalMethod(owner.payload, name)
    if has_all_attributes_known(owner) or type(owner) is Constant:
        raise_if_handled(context, "AttributeError")
    if isinstance(owner, (Constant, Function, Class)):
        return context.create_unknown(GapReason.UNKNOWN_VALUE, node)
    return context.domain.get_attribute(owner, name, node)


def _find_inactive_hook(context: Context, owner: Instance, name: str) -> Value | None:
    hook = owner.cls.find(name)
    return None if hook and any(frame.function is hook for frame in context.frames) else hook


def _get_symbol_attribute(context: Context, owner: Symbol, name: str, node: ast.AST) -> Value:
    context.external_operation_count += 1
    result = context.domain.get_attribute(owner, name, node)
    if isinstance(result, Symbol) and result.term is result and result is not owner and not result.name:
        result.set_term(context.intern("attribute", owner.term, owner.version, name))
        result.name = name
    return result


def set_attribute(context: Context, owner: Value, name: str, value: Value, node: ast.AST) -> Value:
    owner = resolve_receiver(owner)
    if isinstance(owner, Instance):
        member, hook = owner.cls.find(name), _find_inactive_hook(context, owner, "__setattr__")
        if hook:
            return context.call(hook, Call(node, [owner, Constant(name), value]))
        if isinstance(member, Property) and member.setter:
            return context.call(member.setter, Call(node, [owner, value]))
        if isinstance(member, Instance) and member.cls.find("__set__"):
            return context.call_method(member, "__set__", Call(node, [owner, value]))
        if name == "__class__" and isinstance(cls := value.resolve(), Class) and not context.paths.is_forked:
            owner.cls = cls
            return NONE
        if name == "__dict__":
            value = value.resolve()
            value = value.payload or value if isinstance(value, Instance) else value
        elif isinstance(shared := owner.slots.get("__dict__"), Dictionary):
            return store_entry(context, shared, Constant(name), value)
    if isinstance(owner, Namespace):
        context.heap.write(owner, name, value)
    elif isinstance(owner, Module):
        imports.load_module(context, owner)
        context.heap.write(owner.scope, name, value)
    elif not isinstance(owner, (Constant, LazyMember)):
        context.domain.set_attribute(owner, name, value)
    return NONE
