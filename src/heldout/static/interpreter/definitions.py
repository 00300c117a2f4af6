"""`def`, `lambda` and `class`."""

import ast
from collections.abc import Sequence as AbstractSequence

from heldout.static.interpreter.containers import create_dictionary, create_tuple
from heldout.static.interpreter.context import Context
from heldout.static.interpreter.objects import (
    Class,
    EnumMember,
    FieldDefault,
    Function,
    FunctionNode,
    Instance,
    MethodWrapper,
    Property,
    Scope,
)
from heldout.static.interpreter.values import Call, Constant, External, Symbol, Value

_ENUM_BASES = ("Enum", "IntEnum", "StrEnum", "Flag", "IntFlag")


def create_function(context: Context, node: FunctionNode) -> Function:
    signature, scope = node.args, context.scope
    defaults = {}
    if signature.defaults or signature.kw_defaults:
        positional = [*signature.posonlyargs, *signature.args]
        pairs = [
            *zip(positional[-len(signature.defaults) :], signature.defaults, strict=False),
            *zip(signature.kwonlyargs, signature.kw_defaults, strict=True),
        ]
        defaults = {parameter.arg: context.evaluate(default) for parameter, default in pairs if default}
    while scope.is_class_body and scope.parent:
        scope = scope.parent
    captured: Scope | None = scope
    while captured and not captured.is_captured:
        captured.is_captured, captured = True, captured.parent
    function = Function(node, scope, defaults)
    if context.scope.is_class_body:
        context.scope.methods.append(function)
    return function


def _is_test_marker(node: ast.expr) -> bool:
    """The arguments of `pytest.mark.parametrize` may build whole data sets, and no analysed call receives them."""
    match node:
        case ast.Call(ast.Attribute(ast.Attribute(ast.Name("pytest"), "mark"))):
            return True
    return False


def _decorate(context: Context, decorators: AbstractSequence[ast.expr], value: Value) -> Value:
    """A decorator that is neither in the project nor modelled is assumed to return its argument."""
    original = value
    if any(map(_is_test_marker, decorators)) and isinstance(original, Function):
        original.is_wrapped = True
    decorators = [node for node in decorators if not _is_test_marker(node)]
    for node, decorator in reversed([(node, context.evaluate(node).resolve()) for node in decorators]):
        is_unknown = isinstance(decorator, Symbol) or (
            isinstance(decorator, External)
            and not (
                context.library.has_function(decorator.name) or context.domain.has_function(decorator.name)
            )
        )
        decorated = None if is_unknown else context.call(decorator, Call(node, [value]))
        if decorated is not None and not isinstance(decorated, Symbol):
            value = decorated
        elif isinstance(original, Function):
            original.is_wrapped = True
    return value


def define_function(context: Context, node: ast.FunctionDef | ast.AsyncFunctionDef) -> None:
    function = create_function(context, node)
    if context.scope.module is context.main and not context.scope.is_class_body:
        context.definitions.append(function)
    context.bind(
        node.name, _decorate(context, node.decorator_list, function) if node.decorator_list else function
    )


def define_class(context: Context, node: ast.ClassDef) -> None:
    bases = [
        context.evaluate(base.value if isinstance(base, ast.Subscript) else base).resolve()
        for base in node.bases
    ]
    bases = [
        context.library.get_base_class(context, base.name) or base if isinstance(base, External) else base
        for base in bases
    ]
    keywords = {keyword.arg or "": context.evaluate(keyword.value) for keyword in node.keywords}
    outer = context.scope
    body = context.scope = Scope(outer.module, outer)
    body.is_class_body, body.methods, body.private_prefix = True, [], "_" + node.name.lstrip("_")
    try:
        context.execute(node.body)
    finally:
        context.scope = outer
    prefix = body.private_prefix
    members = {
        prefix + name if name[:2] == "__" != name[-2:] else name: member
        for name, member in body.slots.items()
    }
    metaclass = keywords.pop("metaclass", None)
    if not isinstance(metaclass, Class):
        metaclass = next(
            (base.metaclass for base in bases if isinstance(base, Class) and base.metaclass), None
        )
    created = None
    if metaclass and (hook := metaclass.find("__new__")):
        arguments = [metaclass, Constant(node.name), create_tuple(*bases), create_dictionary(members)]
        created = context.call(hook, Call(node, arguments, keywords))
    cls, members = (
        (created, created.slots) if isinstance(created, Class) else (Class(node.name, bases), members)
    )
    cls.slots, cls.methods, cls.metaclass = members, body.methods, metaclass
    cls.scope = outer
    _add_fields(cls, node)
    for method in body.methods:
        method.owner = cls
    if cls.derives_from(*_ENUM_BASES):
        create_enum_members(cls)
    if outer.module is context.main:
        context.definitions.append(cls)
    for name, member in body.slots.items():
        if isinstance(member, Instance) and member.cls.find("__set_name__"):
            context.call_method(member, "__set_name__", Call(node, [cls, Constant(name)]))
    if hook := cls.find("__init_subclass__", after=cls):
        context.call(hook.function if isinstance(hook, MethodWrapper) else hook, Call(node, [cls], keywords))
    if cls.metaclass and (hook := cls.metaclass.find("__init__")):
        context.call(
            hook, Call(node, [cls, Constant(cls.name), create_tuple(*bases), create_dictionary(cls.slots)])
        )
    context.bind(node.name, _decorate(context, node.decorator_list, cls))


def _add_fields(cls: Class, node: ast.ClassDef) -> None:
    """Dataclasses, named tuples and the record classes of libraries declare their fields by annotations."""
    default_kind = ""
    for statement in node.body:
        if not (isinstance(statement, ast.AnnAssign) and isinstance(statement.target, ast.Name)):
            continue
        name, annotation = statement.target.id, statement.annotation
        annotation = annotation.value if isinstance(annotation, ast.Subscript) else annotation
        marker = getattr(annotation, "attr", getattr(annotation, "id", ""))
        if marker == "KW_ONLY":
            default_kind = "keyword"
        elif marker != "ClassVar":
            cls.own_fields.append(name)
            cls.annotations[name] = statement.annotation
            cls.fields += [name] * (name not in cls.fields)
            declared = (
                getattr(cls.slots.get(name), "kind", "")
                if isinstance(cls.slots.get(name), FieldDefault)
                else ""
            )
            cls.field_kinds[name] = "parameter" if marker == "InitVar" else declared or default_kind


def _get_next_number(cls: Class, number: int) -> int:
    return 1 << number.bit_length() if cls.derives_from("Flag", "IntFlag") else number + 1


def create_enum_members(cls: Class) -> None:
    is_string, number = cls.derives_from("StrEnum", "str"), 0
    for name, value in cls.slots.items():
        if name.startswith("_") or isinstance(value, (Function, Property, MethodWrapper)):
            continue
        if isinstance(value, FieldDefault):
            value = Constant(name.lower() if cls.derives_from("StrEnum") else _get_next_number(cls, number))
        if isinstance(value, Constant) and isinstance(value.value, int):
            number = value.value
        if isinstance(value, Constant) and (
            aliased := [member for member in cls.members.values() if member.payload.term == value.term]
        ):
            cls.slots[name] = aliased[0]
            continue
        is_mixed_in = is_string or cls.derives_from("IntEnum", "IntFlag", "int")
        key = value.value if is_mixed_in and isinstance(value, Constant) else (cls, name)
        cls.slots[name] = cls.members[name] = EnumMember(key, cls, name, value)
