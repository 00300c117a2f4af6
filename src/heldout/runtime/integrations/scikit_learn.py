"""scikit-learn, the libraries that follow its conventions, and the callables of custom library models."""

from functools import partial
from typing import Any

from heldout.libraries import Callee
from heldout.runtime.instrumentation.call_stacks import WATCHED_PACKAGES
from heldout.runtime.instrumentation.integration import Instrumenter, Integration
from heldout.runtime.instrumentation.recorder import RECORDER
from heldout.runtime.integrations.file_headers import READER_NAMES, enter_reader
from heldout.runtime.integrations.handler_names import Handler
from heldout.runtime.integrations.watcher import WATCHER

FUNCTION_HANDLERS = {
    "split": Handler.SPLIT,
    "resample": Handler.RESAMPLE,
    "shuffle": Handler.SHUFFLE,
    "learn": Handler.TRANSFORMER_FUNCTION,
    "train": Handler.TRAIN,
    "cross_validate": Handler.CROSS_VALIDATE,
    "metric": Handler.METRIC,
    "statistic": Handler.UNRECORDED,
}
_ESTIMATOR_EFFECTS = frozenset({"transformer", "stateless", "sampler", "model", "pipeline", "search"})
_COLUMN_SELECTORS = ("__getitem__", "drop", "pop", "select")


class ScikitLearnIntegration(Integration):
    def install(self, instrumenter: Instrumenter) -> None:
        options = RECORDER.options
        built_in = [
            callee
            for callee in options.libraries
            if callee.name.partition(".")[0] in WATCHED_PACKAGES and not callee.is_method
        ]
        instrumenter.on_import("sklearn.base", self._watch_estimators)
        for callee in (*built_in, *options.custom_callees):
            if "retired" not in callee.traits:
                module, _, name = callee.name.rpartition(".")
                if module.rpartition(".")[2][:1].isupper():  # a method of a class
                    module, _, owner = module.rpartition(".")
                    name = f"{owner}.{name}"
                instrumenter.on_import(module, partial(self._watch_callee, callee, name))
        for package in ("xgboost", "lightgbm"):  # a booster may be loaded, not trained
            instrumenter.on_import(package, lambda module: instrumenter.watch_class(module.Booster))
        for package in ("pandas", "polars"):
            instrumenter.on_import(package, partial(self._watch_readers, options.start_time))
        if options.group_column or options.time_column:
            for package in ("pandas", "polars"):
                instrumenter.on_import(package, self._watch_frames)

    def _watch_callee(self, callee: Callee, name: str, owner: Any) -> None:
        class_name, _, name = name.rpartition(".")
        owner = vars(owner).get(class_name) if class_name else owner
        attribute = vars(owner).get(name) if owner else None
        if not isinstance(attribute, type):
            if attribute is not None and callee.effect in FUNCTION_HANDLERS:
                WATCHER.watch_function(owner, name, FUNCTION_HANDLERS[callee.effect], callee)
        elif callee.effect in _ESTIMATOR_EFFECTS:
            WATCHER.watch_class(attribute)
        elif callee.effect == "splitter":
            for base in attribute.__mro__:
                WATCHER.watch_function(base, "split", Handler.FOLDS)
        elif callee.effect == "dataset":
            WATCHER.watch_function(attribute, "__init__", Handler.DATASET, callee)

    def _watch_estimators(self, module: Any) -> None:
        """Watch every estimator and splitter, including the user's and those that are defined later."""
        root = next(base for base in module.BaseEstimator.__mro__ if "__init_subclass__" in vars(base))
        WATCHER.install_hook(root, "__init_subclass__", self._on_subclass)
        queue, visited = [root], set()
        while queue:
            cls = queue.pop()
            if id(cls) not in visited:
                visited.add(id(cls))
                WATCHER.watch_class(cls)
                queue += type.__subclasses__(cls)

    def _on_subclass(self, args: list[Any], kwargs: dict[str, Any]) -> None:
        try:
            WATCHER.watch_class(args[0])
        except Exception as error:
            RECORDER.record_error(error, (), f"class {args[0].__name__}")

    def _watch_readers(self, start_time: float, module: Any) -> None:
        for name in READER_NAMES:
            WATCHER.install_hook(module, name, partial(enter_reader, start_time))

    def _watch_frames(self, module: Any) -> None:
        """A group or time column is usually dropped before any watched call receives it."""
        for name in _COLUMN_SELECTORS:
            WATCHER.watch_function(module.DataFrame, name, Handler.COLUMN_SELECTION)
        for base in module.core.indexing._LocIndexer.__mro__[1:] if module.__name__ == "pandas" else ():
            WATCHER.watch_function(base, "__getitem__", Handler.COLUMN_SELECTION)  # of `loc` and `iloc`
