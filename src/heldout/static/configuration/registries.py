"""The registries of MMEngine, MMCV and fvcore, which map names to the program's classes."""

from collections.abc import Callable

from heldout.static.configuration.conversion import get_dictionary
from heldout.static.interpreter import attributes, subscripts
from heldout.static.interpreter.containers import Dictionary
from heldout.static.interpreter.context import Context, Model
from heldout.static.interpreter.mutation import store_entry
from heldout.static.interpreter.objects import Namespace, NativeFunction
from heldout.static.interpreter.values import (
    NONE,
    UNKNOWN_KEYWORDS,
    Call,
    Value,
    create_unknown_string,
    get_text,
)


class _Registry(Namespace):
    def __init__(self, context: Context, call: Call) -> None:
        super().__init__()
        self._context, self._entries = context, Dictionary()
        methods: dict[str, Callable[[Call], Value]] = {
            "register": lambda inner: self._register(inner.get(0, "obj"), None, inner),
            "register_module": lambda inner: self._register(
                inner.get(2, "module"), inner.get(0, "name"), inner
            ),
            "get": lambda inner: self._get(inner.get(0, "key", "name") or NONE, inner),
            "build": lambda inner: self.build(inner.get(0, "cfg"), inner),
        }
        self.slots = {name: NativeFunction(method) for name, method in methods.items()}

    def _register(self, member: Value | None, name: Value | None, call: Call) -> Value:
        if isinstance(name, Namespace):  # a decorator without parentheses
            member, name = name, None
        if member is None:
            return NativeFunction(lambda inner: self._register(inner.get(0) or NONE, name, inner))
        key = (
            name
            if name and get_text(name)
            else attributes.get_attribute(self._context, member, "__name__", call.node)
        )
        return store_entry(self._context, self._entries, key, member)

    def _get(self, name: Value, call: Call) -> Value:
        return subscripts.get_item(self._context, self._entries, name, call.node)

    def build(self, settings: Value | None, call: Call) -> Value:
        entries, defaults = get_dictionary(settings), get_dictionary(call.get(None, "default_args"))
        keywords = (defaults.get_keywords() if defaults else {}) | (entries.get_keywords() if entries else {})
        if entries is None or entries.is_open:
            keywords[UNKNOWN_KEYWORDS] = create_unknown_string()
        kind = keywords.pop("type", create_unknown_string()).resolve()
        return self._context.call(
            kind if isinstance(kind, Namespace) else self._get(kind, call), Call(call.node, [], keywords)
        )


def _build_from_settings(context: Context, call: Call) -> Value | None:
    registry, defaults = call.get(1, "registry"), call.get(2, "default_args") or NONE
    if not isinstance(registry, _Registry):
        return None
    return registry.build(call.get(0, "cfg"), Call(call.node, [], {"default_args": defaults}))


_OPEN_MMLAB = ("mmengine", "mmengine.registry", "mmcv", "mmcv.utils")
MODELS: dict[str, Model] = {
    **{
        f"{module}.Registry": _Registry
        for module in (*_OPEN_MMLAB, "fvcore.common.registry", "detectron2.utils.registry")
    },
    **{f"{module}.build_from_cfg": _build_from_settings for module in _OPEN_MMLAB},
}
