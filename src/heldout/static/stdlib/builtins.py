"""The builtins that inspect objects, classes and scopes."""

import ast
import re
import warnings
from functools import partial

from heldout.gaps import GapReason
from heldout.static.interpreter import attributes, exceptions, imports
from heldout.static.interpreter.containers import (
    Container,
    Dictionary,
    Identified,
    Sequence,
    create_dictionary,
)
from heldout.static.interpreter.context import Context, Model
from heldout.static.interpreter.iteration import iterate
from heldout.static.interpreter.objects import (
    Class,
    EnumMember,
    ExceptionValue,
    Function,
    Instance,
    LazyMember,
    MethodWrapper,
    Module,
    NativeFunction,
    Partial,
    Property,
    Scope,
    Super,
)
from heldout.static.interpreter.paths import Jump, OptionValue
from heldout.static.interpreter.predicates import branch, test_value
from heldout.static.interpreter.values import (
    NONE,
    Call,
    Constant,
    External,
    PartialString,
    Slice,
    Symbol,
    Value,
    get_constant,
    get_text,
)
from heldout.static.stdlib import dictionaries, lookup
from heldout.static.stdlib.sequences import is_python_iterable

_DELEGATED_METHODS = ("__iter__", "__contains__", "__setitem__", "keys", "values", "items", "update", "copy")


def _get_length(context: Context, call: Call) -> Value | None:
    given = call.get(0)
    if isinstance(given, Instance):
        given = given.payload  # the domain decides what the length of another instance means
    if isinstance(given, Container):
        content = context.read_content(given)
        is_exact = not (content.is_open or content.optional_keys)
        return Constant(len(content.items or content.entries)) if is_exact else None
    if isinstance(given, Class) and given.members:
        return Constant(len(given.members))
    if type(given) is Constant and isinstance(given.value, (str, bytes)):
        return Constant(len(given.value))
    if isinstance(instance := call.get(0), Instance) and instance.cls.find("__len__"):
        checkpoint = context.paths.create_checkpoint()
        if isinstance(length := context.call_method(instance, "__len__", call.with_args()), Constant):
            return length
        context.paths.restore(checkpoint)
    return None


def _convert_to_bool(context: Context, call: Call) -> Value | None:
    given = call.get(0) or NONE
    predicate = test_value(context, given, call.node)
    if predicate.answer is None and isinstance(given, OptionValue):
        return given
    if predicate.answer is None and predicate.provenance:
        return None  # a constant cannot carry the provenance
    return branch(context, predicate, lambda: Constant(True), lambda: Constant(False))


def _create_dictionary(context: Context, call: Call) -> Value | None:
    return (
        dictionaries.update(context, Dictionary(), call)
        if not call.args or is_python_iterable(call.get(0))
        else None
    )


def _create_from_keys(context: Context, call: Call) -> Value | None:
    if not is_python_iterable(call.get(0)):
        return None
    keys = iterate(context, call.args[0], call.node)
    return Dictionary(((key, call.get(1) or NONE) for key in keys.resolve_items()), keys.is_open)


def _answer(context: Context, name: str, call: Call, answer: bool | None) -> Value:
    if answer is not None:
        return Constant(answer)
    symbol = context.domain.create_symbol()
    symbol.set_term(context.intern(name, *(value.term for value in call.args)))
    return symbol


def _check_instance(context: Context, call: Call) -> Value:
    given = call.get(0) or NONE
    if isinstance(given, Symbol) and given.term in context.invocation.text_arguments:
        given = Constant("")
    answer = exceptions.is_instance(context, given, call.get(1) or NONE)
    return _answer(context, "isinstance", call, answer)


def _check_subclass(context: Context, call: Call) -> Value:
    return _answer(
        context, "issubclass", call, exceptions.is_subclass(call.get(0) or NONE, call.get(1) or NONE)
    )


def _check_callable(context: Context, call: Call) -> Value:
    given = call.get(0)
    answer = None
    if isinstance(given, Instance):
        answer = (
            True
            if given.cls.find("__call__")
            else False
            if attributes.has_all_attributes_known(given)
            else None
        )
    elif isinstance(given, (Function, Class, Partial, NativeFunction, Container)) or (
        type(given) in (Constant, OptionValue)
    ):
        answer = not isinstance(given, (Container, Constant))
    elif given is not None:
        answer = context.domain.is_callable(given)
    return _answer(context, "callable", call, answer)


def _get_type(context: Context, call: Call) -> Value | None:
    given = call.get(0) or NONE
    if (
        len(call.args) == 3
        and isinstance(bases := call.get(1), Sequence)
        and isinstance(body := call.get(2), Dictionary)
    ):
        cls = Class(get_text(given) or "", bases.resolve_items())
        cls.slots = body.get_keywords()
        return cls
    if isinstance(given, (Instance, EnumMember)):
        return given.cls
    if isinstance(given, ExceptionValue):
        return External(given.class_name)
    real = exceptions.get_builtin_type(given)
    return External(real.__name__) if real else None


def _create_super(context: Context, call: Call) -> Value | None:
    owner, receiver = call.get(0), call.get(1)
    for frame in reversed(context.frames) if owner is None else ():
        if frame.function.owner:
            owner, receiver = frame.function.owner, frame.call.get(0)
            break
    return (
        Super(receiver, owner)
        if isinstance(owner, Class) and isinstance(receiver, (Instance, Class))
        else None
    )


def _has_attribute(context: Context, owner: Value, name: str) -> bool | None:
    if isinstance(owner, Module):
        return imports.find_member(context, owner, name, set()) is not None or (
            None if owner.source is None else False
        )
    if isinstance(owner, (Instance, Class)):
        cls = owner.cls if isinstance(owner, Instance) else owner
        if name in owner.slots or cls.find(name):
            return True
        return False if attributes.has_all_attributes_known(owner) and not cls.find("__getattr__") else None
    real = exceptions.get_builtin_type(owner)
    return hasattr(real, name) if real and not isinstance(owner, (Function, Dictionary)) else None


def _check_attribute(context: Context, call: Call) -> Value | None:
    name = get_constant(call.get(1))
    answer = _has_attribute(context, call.get(0) or NONE, name) if isinstance(name, str) else None
    return None if answer is None else Constant(answer)


def _get_attribute(context: Context, call: Call) -> Value:
    owner, key = call.get(0) or NONE, call.get(1) or NONE
    name = get_constant(key)
    if not isinstance(name, str):
        selected = lookup.select_member(context, owner, key, call.node)
        return selected or context.create_unknown(
            GapReason.UNKNOWN_VALUE, call.node, provenance=owner.provenance
        )
    context.invocation.note_decisive_text(name)
    if len(call.args) > 2 and _has_attribute(context, owner, name) is False:
        return call.args[2]
    if len(call.args) < 3 or not isinstance(owner, Instance):
        return attributes.get_attribute(context, owner, name, call.node)

    def catches(exception: Value) -> bool:
        return exceptions.is_instance(context, exception, External("AttributeError")) is True

    def handle(result: Value | Jump) -> Value:
        if isinstance(result, Jump) and not catches(result.value):
            raise result
        return call.args[2] if isinstance(result, Jump) else result

    return exceptions.run_with_handler(
        context, lambda: attributes.get_attribute(context, owner, name, call.node), catches, handle
    )


def _delete_attribute(context: Context, call: Call) -> Value | None:
    name = get_constant(call.get(1))
    return attributes.delete_attribute(context, call.args[0], name) if isinstance(name, str) else None


def _get_raw_attribute(context: Context, call: Call) -> Value | None:
    owner, name = call.get(0), get_constant(call.get(1))
    return (
        attributes.find_attribute(context, owner, name, call.node)
        if owner and isinstance(name, str)
        else None
    )


def _interpret_text(context: Context, call: Call, mode: str) -> Value | None:
    """Analyse the constant code that `eval` or `exec` is given, at the location of the call."""
    text, variables = call.get(0), call.get(1)
    if mode == "eval" and isinstance(text, PartialString) and re.fullmatch(r"\**\w[\w*]*", text.pattern):
        return lookup.select_member(context, context.scope.module, text, call.node)
    if not isinstance(text, Constant) or not isinstance(text.value, str) or len(call.values) > 2:
        return None
    context.invocation.note_decisive_text(text.value)
    if variables and not (mode == "eval" and isinstance(variables, Dictionary)):
        return None
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(text.value.strip(), mode=mode)
    except SyntaxError, ValueError, MemoryError, RecursionError:
        return None
    for node in ast.walk(tree):
        ast.copy_location(node, call.node)
    if context.is_in_eval or (mode == "exec" and context.scope is not context.scope.module.scope):
        return None
    outer, context.is_in_eval = context.scope, True
    if isinstance(variables, Dictionary):
        context.scope = Scope(outer.module)
        context.scope.slots = variables.get_keywords()
    try:
        return (
            context.evaluate(tree.body)
            if isinstance(tree, ast.Expression)
            else context.execute(vars(tree)["body"])
        )
    finally:
        context.scope, context.is_in_eval = outer, False


def _set_attribute(context: Context, call: Call, is_raw: bool = False) -> Value:
    if len(call.args) == 3 and isinstance(name := get_constant(call.get(1)), str):
        context.domain.on_bind(name, call.args[2])
        if is_raw and isinstance(owner := call.get(0), Instance):
            context.heap.write(owner, name, call.args[2])
        else:
            attributes.set_attribute(context, call.args[0], name, call.args[2], call.node)
    return NONE


def _list_variables(context: Context, scope: Scope, call: Call) -> Dictionary:
    def resolve_import(value: Value) -> Value:
        return (
            imports.get_member(context, value.module, value.name, call.node)
            if isinstance(value, LazyMember)
            else value
        )

    variables = create_dictionary({name: resolve_import(value) for name, value in list(scope.slots.items())})
    variables.source = scope.module if scope is scope.module.scope else None
    variables.is_namespace = True
    return variables


def _get_variables(context: Context, call: Call) -> Value | None:
    owner = call.get(0)
    if owner is None:
        return _list_variables(context, context.scope, call)
    if isinstance(owner, Module):
        imports.load_module(context, owner)
        return _list_variables(context, owner.scope, call)
    if isinstance(owner, Class):
        return create_dictionary(owner.slots)
    return attributes.find_attribute(context, owner, "__dict__", call.node)


def _create_module_dictionary(context: Context, call: Call) -> Value:
    """A lookup loads only the member that it finds, unlike `vars(module)`."""

    def look_up(inner: Call) -> Value:
        return _get_attribute(context, inner.with_args(call.args[0], *inner.args))

    def delegate(name: str, inner: Call) -> Value:
        return context.call_method(_get_variables(context, call) or NONE, name, inner)

    cls = Class("dict", [External("object")])
    cls.slots = {name: NativeFunction(partial(delegate, name)) for name in _DELEGATED_METHODS}
    cls.slots |= dict.fromkeys(("__getitem__", "get"), NativeFunction(look_up))
    return Instance(cls)


def _run_file(context: Context, call: Call) -> Value:
    """IPython's `%run` leaves the variables of the other file in the notebook."""
    module = context.importer.find_file(get_text(call.get(0)) or "", context.scope.module)
    if module is not None and module is not context.scope.module:
        module.name = "__main__"
        imports.load_module(context, module)
        for name, value in list(module.scope.slots.items()):
            if not name.startswith("__"):
                context.bind(name, value)
    return NONE


def _exit(context: Context, call: Call) -> Value:
    context.raise_exception(ExceptionValue("SystemExit"))
    return NONE


def _create_slice(context: Context, call: Call) -> Value:
    bounds = [None, *call.args, None, None] if len(call.args) == 1 else [*call.args, None, None, None]
    return Slice(*bounds[:3])


MODELS: dict[str, Model] = {
    "print": lambda context, call: NONE,
    "len": _get_length,
    "bool": _convert_to_bool,
    "dict": _create_dictionary,
    "frozendict": _create_dictionary,
    "dict.fromkeys": _create_from_keys,
    "object": lambda context, call: Identified(),
    "sentinel": lambda context, call: Identified(),
    "slice": _create_slice,
    "isinstance": _check_instance,
    "issubclass": _check_subclass,
    "callable": _check_callable,
    "type": _get_type,
    "super": _create_super,
    "hasattr": _check_attribute,
    "getattr": _get_attribute,
    "setattr": _set_attribute,
    "object.__setattr__": lambda context, call: _set_attribute(context, call, is_raw=True),
    "object.__new__": lambda context, call: Instance(cls) if isinstance(cls := call.get(0), Class) else None,
    "object.__getattribute__": _get_raw_attribute,
    "delattr": _delete_attribute,
    "eval": lambda context, call: _interpret_text(context, call, "eval"),
    "exec": lambda context, call: _interpret_text(context, call, "exec"),
    "vars": _get_variables,
    "locals": _get_variables,
    "globals": lambda context, call: _list_variables(context, context.scope.module.scope, call),
    "property": lambda context, call: Property(call.get(0, "fget") or NONE, call.get(1, "fset")),
    "staticmethod": lambda context, call: MethodWrapper(call.get(0) or NONE, binds_class=False),
    "classmethod": lambda context, call: MethodWrapper(call.get(0) or NONE, binds_class=True),
    "exit": _exit,
    "quit": _exit,
    imports.MODULE_DICTIONARY: _create_module_dictionary,
    imports.RUN_FILE: _run_file,
}
