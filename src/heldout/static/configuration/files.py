"""The functions that read YAML, JSON and TOML files."""

from contextlib import suppress
from functools import partial
from pathlib import Path

from heldout.gaps import GapReason
from heldout.launches.invocation import Invocation
from heldout.sources.documents import FORMATS, InvalidDocument, parse_document
from heldout.static.configuration import candidates
from heldout.static.configuration.conversion import FILE_SEPARATOR, convert_document, rebuild_tree
from heldout.static.domain.data import ROW, Data
from heldout.static.domain.files import normalize_path
from heldout.static.domain.storage import find_written
from heldout.static.domain.views import OpenFile
from heldout.static.interpreter.containers import Sequence
from heldout.static.interpreter.context import Context, Model
from heldout.static.interpreter.objects import create_native_object
from heldout.static.interpreter.values import (
    NONE,
    Call,
    Constant,
    PartialString,
    Symbol,
    Value,
    get_constant,
    get_text,
)
from heldout.static.models.dispatch import MachineLearningDomain
from heldout.static.stdlib.command_line import Parameter, bind_words


def _is_listed_argument(stream: Value | None) -> bool:
    """Whether `stream` is one of the paths that an option with several values is given."""
    stream = stream.path.resolve() if isinstance(stream, OpenFile) else stream
    gap = stream.gap or stream.rows.gap if isinstance(stream, Data) and stream.kind == ROW else None
    return gap is not None and gap.reason is GapReason.UNKNOWN_ARGUMENT


def get_pattern(stream: Value | None) -> str | None:
    """Return the path of an open file or of its content, with `*` for each unknown piece."""
    if isinstance(stream, OpenFile):
        return get_pattern(stream.path.resolve()) or "*"
    if _is_listed_argument(stream):
        return "*"
    if isinstance(stream, Data) and stream.kind == ROW:
        return None  # a line of a file, or one file of a listing
    if isinstance(stream, Data) and (path := stream.rows.first_source.path) and "(" not in path:
        return path
    return get_text(stream) or ("*" if isinstance(stream, Symbol | Constant) else None)


def _is_written(context: Context, path: str) -> bool:
    """Whether this program or an earlier stage writes the file, so that the shipped one is out of date."""
    assert isinstance(context.domain, MachineLearningDomain)
    files = context.domain.context
    return bool(find_written(files, Constant(path)) or files.inputs.get(normalize_path(path)))


def _select_for_unknown_path(context: Context, pattern: str, format_name: str, call: Call) -> Path | None:
    """Only the first unknown file that a run reads is taken for the configuration on its command line."""
    invocation, site = context.invocation, (*(frame.call.node for frame in context.frames), call.node)
    if not invocation.reads_arguments:
        return None
    if format_name == "json" and not any(
        map(
            candidates.CONFIGURATION_WORD.search, (pattern.removesuffix(".json"), *invocation.missing_options)
        )
    ):
        return None
    conditions = invocation.state.setdefault("configuration sites", {})
    if site not in conditions and any(map(context.paths.condition.is_compatible, conditions.values())):
        return None
    if not (files := invocation.candidates.get((pattern, format_name))):
        files = invocation.candidates[pattern, format_name] = candidates.list_candidates(
            invocation, pattern, format_name, context.importer.collect_imported_words
        )
    if files:
        conditions[site] = context.paths.condition
    return invocation.select(files) if files else None


def is_named_by_option(invocation: Invocation, file: Path, options: list[str]) -> bool:
    """Whether the command line selects `file`. A file that another one includes has no alternatives."""
    texts = (invocation.option_texts[option] for option in options if FILE_SEPARATOR not in option)
    return any(text.endswith((file.name, file.stem)) for text in texts)


def find_document(context: Context, stream: Value | None, format_name: str, call: Call) -> Path | None:
    """Return the file that `stream` reads in this configuration."""
    invocation, pattern = context.invocation, get_pattern(stream)
    if pattern is None or _is_written(context, pattern):
        return None
    options = invocation.note_decisive_text(pattern)
    if "*" in pattern and context.loops and not _is_listed_argument(stream):
        return None
    if "*" in pattern:
        return _select_for_unknown_path(context, pattern, format_name, call)
    file = invocation.find_file(pattern)
    if file and is_named_by_option(invocation, file, options):
        return invocation.select(candidates.list_siblings(invocation, file, format_name))
    return file


def load_file(context: Context, stream: Value | None, format_name: str, call: Call) -> Value | None:
    file = find_document(context, stream, format_name, call)
    if file is None:
        return None
    format_name = FORMATS.get(file.suffix, format_name)
    data = context.invocation.read_document(file, format_name)
    if format_name == "json" and not (isinstance(data, dict) and candidates.holds_settings(data)):
        return None
    if refusal := context.invocation.repository.refusals.get(file):
        return context.create_unknown(
            GapReason.UNREADABLE_CONFIGURATION, call.node, f"`{file.name}` is {refusal}"
        )
    # Branches that each read the file share one object, so that they join without alternatives.
    loads = context.invocation.state.setdefault("loaded files", {})
    value: Value | None
    condition, (conditions, value) = context.paths.condition, loads.get(file, ((), None))
    if value is None or any(map(condition.is_compatible, conditions)):
        conditions, value = (), convert_document(context, data, file.name, call.node)
    loads[file] = (*conditions, condition), value
    return value


def load_option_file(context: Context, flag: str, default: Value | None, call: Call) -> Value | None:
    """Load the file that a library's own option names."""
    parameter = Parameter("path", [flag], call.node, default or NONE)
    path = bind_words(context, [parameter], context.invocation.arguments)["path"]
    context.invocation.decisive_options.add(flag)
    return load_file(context, path, "yaml", call) if get_constant(path, "") is not None else None


def _load(format_name: str, context: Context, call: Call) -> Value | None:
    loaded = load_file(context, call.get(0, "stream", "fp", "f"), format_name, call)
    hook = call.get(None, "object_hook")
    # A copy for each branch would join as alternatives, so one that changes nothing is avoided.
    if loaded and hook and getattr(hook, "short_name", "") not in ("dict", "OrderedDict"):
        return rebuild_tree(loaded, lambda entries: context.call(hook, call.with_args(entries)))
    return loaded


def parse_text(format_name: str, context: Context, call: Call) -> Value | None:
    """The argument is the content of a file, or for YAML an open one."""
    text = call.get(0, "stream", "s")
    if not isinstance(text, Constant | PartialString):
        return _load(format_name, context, call)
    if format_name == "yaml" and isinstance(text, Constant) and isinstance(text.value, str):
        with suppress(InvalidDocument):
            data = parse_document(text.value.encode(errors="replace"), format_name)
            return convert_document(context, data, "YAML text", call.node)
    return None


def _load_documents(context: Context, call: Call) -> Value | None:
    """A file with several documents is refused as invalid."""
    loaded = parse_text("yaml", context, call)
    return loaded and Sequence([loaded], is_open=isinstance(loaded, Symbol))


MODELS: dict[str, Model] = {
    **{
        f"{package}.{name}": partial(parse_text, "yaml")
        for package in ("yaml", "ruamel.yaml")
        for name in ("load", "safe_load", "full_load", "unsafe_load")
    },
    **dict.fromkeys(("yaml.load_all", "yaml.safe_load_all"), _load_documents),
    "ruamel.yaml.YAML": lambda context, call: create_native_object(
        load=lambda inner: (
            _load("yaml", context, inner) or context.create_unknown(GapReason.UNKNOWN_VALUE, inner.node)
        )
    ),
    **{
        f"{package}.{name}": partial(model, "json" if package == "json" else "toml")
        for package in ("json", "toml", "tomli", "tomllib", "pytomlpp")
        for name, model in (("load", _load), ("loads", parse_text))
    },
    "dvc.api.params_show": lambda context, call: load_file(
        context, call.get(0) or Constant("params.yaml"), "yaml", call
    ),
}
