"""Dispatch of calls and method calls, and instantiation."""

from heldout.gaps import GapReason
from heldout.static.interpreter import attributes
from heldout.static.interpreter.constants import fail, raise_if_handled
from heldout.static.interpreter.containers import (
    Container,
    Dictionary,
    Sequence,
    create_dictionary,
    is_concrete_key,
)
from heldout.static.interpreter.context import Context
from heldout.static.interpreter.exceptions import find_builtin_class
from heldout.static.interpreter.functions import call_function
from heldout.static.interpreter.iteration import iterate
from heldout.static.interpreter.mutation import forget_order
from heldout.static.interpreter.objects import (
    Class,
    EnumMember,
    ExceptionValue,
    ExternalMethod,
    FieldDefault,
    Function,
    Instance,
    MethodWrapper,
    Module,
    Namespace,
    NativeFunction,
    Partial,
    Property,
    Super,
)
from heldout.static.interpreter.operators import are_equal, contains
from heldout.static.interpreter.paths import OptionValue
from heldout.static.interpreter.subscripts import select_candidate
from heldout.static.interpreter.values import (
    NONE,
    UNKNOWN_KEYWORDS,
    Call,
    Constant,
    External,
    PartialString,
    Symbol,
    Value,
    get_constant,
)

_DICTIONARY_BASES = ("dict", "OrderedDict", "UserDict", "defaultdict", "Dict")
_MAPPING_METHODS = ("get", "keys", "values", "items")
_LIST_BASES = ("list", "UserList", "List", "deque")


def call_value(context: Context, function: Value, call: Call) -> Value:
    function = attributes.resolve_receiver(function)
    if isinstance(function, External):
        if function.is_defined and (result := context.library.call_function(context, function.name, call)):
            return result
        real = find_builtin_class(function.name)
        if real and issubclass(real, BaseException):
            return ExceptionValue(function.name, call.args)
    elif isinstance(function, Function):
        return context.domain.on_call(function, call, lambda: call_function(context, function, call))
    elif isinstance(function, Partial):
        return context.call(
            function.function, Call(call.node, function.args + call.args, function.kwargs | call.kwargs)
        )
    elif isinstance(function, Class):
        hook = function.metaclass and function.metaclass.find("__call__")
        if hook:
            return context.call(hook, Call(call.node, [function, *call.args], call.kwargs))
        return instantiate(context, function, call)
    elif isinstance(function, NativeFunction):
        return function.run(call)
    elif isinstance(function, ExternalMethod):
        return call_method(context, function.receiver, function.name, call)
    elif isinstance(function, MethodWrapper):
        return context.call(function.function, call)
    elif isinstance(function, Instance) and not _is_own_call_method(function):
        return context.domain.on_call(
            function, call, lambda: _call_member(context, function, "__call__", call)
        )
    context.note_external_operation()
    return context.domain.call_value(function, call)


def _is_own_call_method(instance: Instance) -> bool:
    """Whether `__call__` leads through instances back to one of them, so that no function is reached."""
    visited = {instance}
    while isinstance(method := instance.slots.get("__call__") or instance.cls.find("__call__"), Instance):
        if method in visited:
            return True
        visited.add(instance := method)
    return False


def call_method(context: Context, receiver: Value, name: str, call: Call) -> Value:
    receiver = attributes.resolve_receiver(receiver)
    if isinstance(receiver, (External, Module, Property, Partial)):
        return call_value(context, attributes.get_attribute(context, receiver, name, call.node), call)
    if isinstance(receiver, Instance):
        instance = receiver
        return context.domain.on_method_call(
            instance, name, call, lambda: _call_member(context, instance, name, call)
        )
    if isinstance(receiver, (Namespace, Super)):
        return _call_member(context, receiver, name, call)
    if isinstance(receiver, EnumMember) and (
        member := attributes.find_attribute(context, receiver, name, call.node)
    ):
        return context.call(member, call)
    if isinstance(receiver, (Container, Constant, PartialString)):
        if result := context.library.call_method(context, receiver, name, call):
            return result
        if isinstance(receiver, OptionValue) and receiver.value is None:
            receiver = receiver.symbol
        elif isinstance(receiver, Constant) and receiver.value is None:
            raise_if_handled(context, "AttributeError")
    if name == "shuffle" and isinstance(shuffled := call.get(0), Sequence):
        forget_order(context, shuffled)  # the receiver is a random number generator
    context.note_external_operation()
    result = context.domain.call_method(receiver, name, call)
    if isinstance(receiver, Symbol):
        if name != "get":
            receiver.version += 1
        elif isinstance(result, Symbol) and result.term is result and result is not receiver:
            result.set_term(
                context.intern(name, receiver.term, receiver.version, *(value.term for value in call.args))
            )
    return result


def _call_member(context: Context, receiver: Value, name: str, call: Call) -> Value:
    if member := attributes.find_attribute(context, receiver, name, call.node):
        return context.call(member, call)
    target = receiver.receiver if isinstance(receiver, Super) else receiver
    if (
        isinstance(target, Instance)
        and target.payload
        and (result := call_inherited_method(context, target, name, call))
    ):
        return result
    if isinstance(target, Class) and name == "__call__":
        return instantiate(context, target, call)
    if isinstance(target, Class) and name == "_make" and call.args:
        return instantiate(context, target, call.with_args(*iterate(context, call.args[0], call.node).items))
    if name == "__new__" and isinstance(cls := call.get(0), Class):
        return _allocate(context, cls, call)
    if isinstance(target, Instance) and name == "__init__" and _is_exception(target.cls):
        context.heap.write(target, "args", Sequence(call.args, "tuple"))
    if (
        isinstance(target, Instance)
        and target.cls.derives_from("Mapping", "MutableMapping")
        and name in _MAPPING_METHODS
    ):
        return context.call_method(Dictionary(_list_entries(context, target, call)), name, call)
    if name == "__setattr__" and isinstance(target, Instance) and len(call.args) == 2:
        context.heap.write(target, get_constant(call.get(0), ""), call.args[1])
        return NONE
    if name == "__getattribute__" and isinstance(attribute := get_constant(call.get(0)), str):
        return attributes.get_attribute(context, target, attribute, call.node)
    if isinstance(target, Instance) and name == "__init__":
        context.domain.on_base_initialization(target, call)
    if name in ("__init__", "__init_subclass__", "__post_init__"):
        return NONE
    if member := attributes.find_dynamic_attribute(context, receiver, name, call.node):
        return context.call(member, call)
    if attributes.has_all_attributes_known(receiver):
        raise_if_handled(context, "AttributeError")
    context.note_external_operation()
    return context.domain.call_method(target, name, call)


def _list_entries(context: Context, mapping: Instance, call: Call) -> list[tuple[Value, Value]]:
    keys = iterate(context, mapping, call.node).resolve_items()
    return [(key, context.call_method(mapping, "__getitem__", call.with_args(key))) for key in keys]


def _is_exception(cls: Class) -> bool:
    return any(base.name.endswith(("Error", "Exception")) for base in cls.external_bases)


def _allocate(context: Context, cls: Class, call: Call) -> Value:
    """Model the `__new__` that `cls` inherits from `object`, `tuple` or `type`."""
    if cls.derives_from("type", "ABCMeta") and len(call.args) == 4:
        created = context.call(External("type"), call.with_args(*call.args[1:]))
        if isinstance(created, Class):
            created.metaclass = cls
        return created
    instance = Instance(cls)
    if cls.derives_from("tuple") and len(call.args) == 2:
        items = iterate(context, call.args[1], call.node)
        instance.payload = items.derive(items.items, "tuple")
    return instance


def call_inherited_method(context: Context, instance: Instance, name: str, call: Call) -> Value | None:
    """Call a method that a subclass of `dict`, `list` or a named tuple inherits."""
    payload, cls = instance.payload, instance.cls
    assert payload is not None
    if name == "_asdict":
        return create_dictionary({field: instance.slots.get(field, NONE) for field in cls.fields})
    if name == "_replace":
        return instantiate(context, cls, Call(call.node, [], instance.slots | call.kwargs))
    if name == "__init__":
        if getattr(payload, "kind", "") == "tuple":
            return NONE
        if isinstance(payload, Dictionary) and cls.derives_from("defaultdict"):
            payload.factory, call = call.get(0), Call(call.node, call.args[1:], call.kwargs)
        name = "update" if isinstance(payload, Dictionary) else "extend"
    is_lookup = name == "__getitem__" and call.args and isinstance(payload, Dictionary)
    if is_lookup and cls.find("__missing__") and contains(context, payload, call.args[0].resolve()) is False:
        return call_method(context, instance, "__missing__", call)
    return context.library.call_method(context, payload, name, call)


def instantiate(context: Context, cls: Class, call: Call) -> Value:
    if cls.members:
        return _find_enum_member(context, cls, call)
    if cls.derives_from("TypedDict"):
        return context.call(External("dict"), call)
    instance: Value = Instance(cls)
    if allocate := cls.find("__new__"):
        instance = context.call(allocate, Call(call.node, [cls, *call.args], call.kwargs)).resolve()
    elif cls.external_bases and cls.derives_from("tuple"):
        instance = _allocate(context, cls, call.with_args(cls, *call.args))
    if not isinstance(instance, Instance):
        return instance
    if cls.external_bases and instance.payload is None:
        if cls.derives_from(*_DICTIONARY_BASES, *_LIST_BASES):
            instance.payload = Dictionary() if cls.derives_from(*_DICTIONARY_BASES) else Sequence()
        if cls.derives_from("UserDict", "UserList") and instance.payload:
            instance.slots["data"] = instance.payload
    context.domain.on_instantiate(instance, call, lambda: _initialize(context, instance, call))
    return instance


def _initialize(context: Context, instance: Instance, call: Call) -> None:
    cls = instance.cls
    owner = next((base for base in cls.mro if "__init__" in base.slots or base.is_dataclass), None)
    if (owner and "__init__" in owner.slots) or instance.payload:
        _call_member(context, instance, "__init__", call)
        return
    positional = [field for field in cls.fields if cls.field_kinds.get(field) not in ("keyword", "computed")]
    # Dataclasses, named tuples and the record classes of libraries all take their annotated fields.
    given = dict(zip(positional, call.args, strict=False)) | call.kwargs
    is_open = given.pop(UNKNOWN_KEYWORDS, None) is not None
    for field in cls.fields:
        default = cls.find(field)
        if field in given:
            continue
        if isinstance(default, FieldDefault) and default.factory:
            default = context.call(default.factory, call.with_args())
        elif isinstance(default, FieldDefault):
            default = None
        if is_open and type(default) is Constant:
            default = context.create_option(f"{cls.name}.{field}", default.value, call.node)
        given[field] = default or context.create_unknown(GapReason.UNKNOWN_ARGUMENT, call.node, field)
    for name, value in given.items():
        context.domain.on_bind(name, value)
        context.heap.write(instance, name, value)
    if cls.derives_from("NamedTuple"):
        instance.payload = Sequence((given[field] for field in cls.fields), "tuple")
    elif not cls.fields and _is_exception(cls):
        instance.slots["args"] = Sequence(call.args, "tuple")
    if cls.find("__post_init__"):
        _call_member(
            context,
            instance,
            "__post_init__",
            call.with_args(
                *(given[field] for field in cls.fields if cls.field_kinds.get(field) == "parameter")
            ),
        )


def _find_enum_member(context: Context, cls: Class, call: Call) -> Value:
    value, members = call.get(0, "value") or NONE, cls.members.values()
    if type(value) not in (Constant, EnumMember) and not (
        isinstance(value, Sequence) and is_concrete_key(value)
    ):
        return select_candidate(context, [(member.payload, member) for member in members], value, call.node)
    matches = (member for member in members if member is value or are_equal(member.payload, value))
    return next(matches, None) or fail(context, "ValueError", call)
