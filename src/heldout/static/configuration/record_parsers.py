"""Parsers whose options are the fields of classes: tyro, simple_parsing, draccus, Tap and `HfArgumentParser`."""

import ast
from collections.abc import Sequence as AbstractSequence
from functools import partial

from heldout.static.configuration import files
from heldout.static.configuration.annotations import (
    Annotation,
    Type,
    get_field_annotation,
    iterate_types,
    list_field_types,
)
from heldout.static.configuration.conversion import get_entries
from heldout.static.configuration.structuring import structure_field
from heldout.static.interpreter.containers import MAX_DEPTH, Sequence, create_tuple
from heldout.static.interpreter.context import Context, Model
from heldout.static.interpreter.objects import (
    Class,
    FieldDefault,
    Function,
    Instance,
    NativeFunction,
    create_native_object,
)
from heldout.static.interpreter.values import (
    FALSE,
    NONE,
    TRUE,
    Call,
    Constant,
    External,
    Value,
    get_constant,
    get_text,
)
from heldout.static.stdlib.argument_parser import Parser
from heldout.static.stdlib.command_line import LAUNCHER_ATTRIBUTE, Parameter, bind_words, convert_literal

# The fields of `TrainingArguments` that decide what is trained, scored or chosen.
_TRAINING_DEFAULTS: dict[str, Value] = {
    "load_best_model_at_end": FALSE,
    "save_strategy": Constant("steps"),
    "lr_scheduler_type": Constant("linear"),
    "metric_for_best_model": Constant(None),
}
_MODES = ("do_train", "do_eval", "do_predict")  # off by default, but a run without them does nothing


def find_record_class(types: AbstractSequence[Type]) -> Class | None:
    classes = [member.origin for member in types if isinstance(member.origin, Class)]
    return classes[0] if len(classes) == 1 and classes[0].fields and not classes[0].members else None


def create_parameters(
    name: str, flags: list[str], node: ast.AST, default: Value | None, is_text: bool
) -> list[Parameter]:
    """A Boolean default makes a switch, with a negative form."""
    parameter = Parameter(name, flags, node, default, Constant if is_text else convert_literal)
    if not isinstance(get_constant(default), bool):
        return [parameter]
    parameter.switch = TRUE
    negations = [
        f"--{head}{dot}{word}{tail}"
        for flag in flags
        for head, dot, tail in [flag[2:].rpartition(".")]
        for word in ("no-", "no")
    ]
    return [parameter, Parameter(name, negations, node, default, switch=FALSE)]


def _bind_fields(
    context: Context, cls: Class, call: Call, given: dict[str, Value], path: list[str]
) -> dict[str, Value]:
    """`given` replaces the defaults. `path` holds the fields that lead to this record."""
    parameters, values = list[Parameter](), dict[str, Value]()
    for name in dict.fromkeys([*cls.fields, *(given if cls.external_bases else ())]):
        default, annotation = given.get(name) or cls.find(name), get_field_annotation(cls, name)
        if cls.field_kinds.get(name) == "computed":
            continue
        nested = (
            None if isinstance(default, Constant) else find_record_class(list_field_types(context, cls, name))
        )
        if nested and len(path) < MAX_DEPTH:
            declared = cls.find(name)
            if isinstance(declared, FieldDefault) and declared.factory not in (None, nested):
                declared = context.call(declared.factory or NONE, call.with_args())
            is_record = isinstance(declared, Instance) and nested in declared.cls.mro
            defaults = get_entries(declared if is_record else None) | get_entries(given.get(name))
            values[name] = parse_record(
                context, getattr(declared, "cls", nested), call, defaults, [*path, name]
            )
        elif (
            default is None
            or isinstance(default, Constant)
            or (isinstance(default, FieldDefault) and not default.factory)
        ):
            flags = list(dict.fromkeys([f"--{'.'.join([*path, name])}", f"--{name}"]))
            is_text = annotation is not None and ast.unparse(annotation.node) in ("str", "Path")
            parameters += create_parameters(
                name, flags, call.node, default if isinstance(default, Constant) else None, is_text
            )
        elif name in given:
            values[name] = given[name]
    values |= bind_words(context, parameters, context.invocation.arguments)
    return {name: structure_field(context, cls, name, value, call) for name, value in values.items()}


def parse_record(context: Context, cls: Class, call: Call, given: dict[str, Value], path: list[str]) -> Value:
    return context.call(cls, Call(call.node, [], _bind_fields(context, cls, call, given, path)))


def _parse(context: Context, call: Call) -> Value | None:
    cls = call.get(0, "config_class")
    if not isinstance(cls, Class):
        return None
    loaded = files.load_option_file(context, "--config_path", call.get(1, "config_path"), call)
    return parse_record(context, cls, call, get_entries(call.get(None, "default")) | get_entries(loaded), [])


def _wrap(context: Context, call: Call) -> Value:
    def decorate(decoration: Call) -> Value:
        function = decoration.get(0) or NONE
        if not (
            isinstance(function, Function)
            and (parameters := function.node.args.args)
            and (node := parameters[0].annotation)
        ):
            return function

        def run(inner: Call) -> Value:
            cls = find_record_class(list(iterate_types(context, Annotation(node, function.scope))))
            path = call.get(0, "config_path") or NONE
            parsed = None if inner.args else _parse(context, inner.with_args(cls or NONE, path))
            return context.call(function, Call(inner.node, [parsed] if parsed else inner.args, inner.kwargs))

        launcher = function.slots[LAUNCHER_ATTRIBUTE] = NativeFunction(run)
        return launcher

    return NativeFunction(decorate)


class _RecordParser(Parser):
    """simple_parsing's parser, which takes dataclasses beside single arguments."""

    def __init__(self, context: Context, call: Call) -> None:
        super().__init__(context, call)
        self._records: dict[str, Class] = {}
        self.slots["add_arguments"] = NativeFunction(self._add_record)

    def _add_record(self, call: Call) -> Value:
        if isinstance(cls := call.get(0, "dataclass"), Class):
            self._records[get_text(call.get(1, "dest")) or ""] = cls
        return NONE

    def bind(self, parameters: list[Parameter], words: AbstractSequence[str], call: Call) -> dict[str, Value]:
        records = {
            name: parse_record(self.context, cls, call, {}, [name]) for name, cls in self._records.items()
        }
        return super().bind(parameters, words, call) | records


def _parse_training_fields(context: Context, cls: Class, call: Call, given: dict[str, Value]) -> Value:
    is_training = any(
        base.short_name.endswith(("TrainingArguments", "Config")) for base in cls.external_bases
    )
    defaults = {
        name: cls.find(name) or default for name, default in _TRAINING_DEFAULTS.items() if is_training
    }
    defaults |= {name: value for name, value in given.items() if name in defaults or name in cls.fields}
    instance = parse_record(context, cls, call, defaults, [])
    if is_training and isinstance(instance, Instance):
        for mode in _MODES:
            context.heap.write(instance, mode, TRUE)
    return instance


def _create_hugging_face_parser(context: Context, call: Call) -> Value | None:
    given = call.get(0, "dataclass_types")
    types = given.resolve_items() if isinstance(given, Sequence) else [given]
    classes = [Class(cls.short_name, [cls]) if isinstance(cls, External) else cls for cls in types]
    if not all(isinstance(cls, Class) for cls in classes):
        return None

    def parse(inner: Call, settings: Value | None = None) -> Value:
        entries = get_entries(settings)
        parsed = [
            _parse_training_fields(context, cls, inner, entries) for cls in classes if isinstance(cls, Class)
        ]
        has_rest = bool(get_constant(inner.get(None, "return_remaining_strings")))
        return create_tuple(*parsed, *[Sequence(is_open=True)] * has_rest)

    def parse_file(inner: Call) -> Value:
        path = inner.get(0, "json_file", "yaml_file")
        return parse(
            inner, files.load_file(context, path, "yaml", inner) if isinstance(path, Constant) else None
        )

    return create_native_object(
        parse_args_into_dataclasses=parse,
        parse_args_and_config=lambda inner: parse(
            inner, files.load_option_file(context, "--config", None, inner)
        ),
        parse_dict=lambda inner: parse(inner, inner.get(0, "args")),
        parse_json_file=parse_file,
        parse_yaml_file=parse_file,
    )


def _parse_into_instance(context: Context, call: Call) -> Value:
    instance = call.args[0].resolve()
    assert isinstance(instance, Instance)
    for name, value in _bind_fields(context, instance.cls, call, {}, []).items():
        context.heap.write(instance, name, value)
    if instance.cls.find("process_args"):
        context.call_method(instance, "process_args", call.with_args())
    return instance


def create_base_class(context: Context, name: str) -> Class:
    """`Tap`."""
    base = Class("Tap", [External(name)])
    base.slots["parse_args"] = NativeFunction(partial(_parse_into_instance, context), is_method=True)
    return base


MODELS: dict[str, Model] = {
    **dict.fromkeys(
        ("transformers.HfArgumentParser", "transformers.hf_argparser.HfArgumentParser", "trl.TrlParser"),
        _create_hugging_face_parser,
    ),
    **dict.fromkeys(("simple_parsing.parse", "draccus.parse", "pyrallis.parse"), _parse),
    **dict.fromkeys(("draccus.wrap", "pyrallis.wrap"), _wrap),
    "simple_parsing.ArgumentParser": _RecordParser,
}
