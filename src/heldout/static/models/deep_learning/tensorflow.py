"""TensorFlow: `GradientTape`, and the graphs of TensorFlow 1, which `Session.run` feeds through placeholders."""

import re

from heldout.static.domain import scoring, training
from heldout.static.domain.coercion import select_row_source, to_data
from heldout.static.domain.context import DomainContext
from heldout.static.domain.data import OPAQUE, ROW, SUMMARY, Data
from heldout.static.domain.objects import LibraryObject
from heldout.static.domain.rows import unite_rows
from heldout.static.domain.scores import Prediction, Residual
from heldout.static.interpreter.containers import Dictionary, Sequence
from heldout.static.interpreter.heap import Record
from heldout.static.interpreter.paths import list_cases
from heldout.static.interpreter.provenance import Mark, Provenance, filter_marks, remove_marks
from heldout.static.interpreter.values import NONE, Call, Value, collect_provenance, get_constant
from heldout.static.models.deep_learning.framework import Framework

_WEIGHTED = re.compile(r"matmul|xw_plus_b|dense|fully_connected|conv|embedding|rnn|tensordot|einsum")
_REDUCING = re.compile(r"\.reduce_\w+$|\.(losses|metrics)\.[a-z]\w+$|\.l2_loss$")
_TRAINING = frozenset({"minimize", "apply_gradients", "optimize_loss", "create_train_op"})
_INITIALIZING = frozenset({"global_variables_initializer", "initialize_all_variables"})

TRAINS, INITIALIZES = Mark(), Mark()


class Placeholder(Mark):
    """The tensor depends on what is fed to this placeholder."""

    is_feature = False  # it reaches an operation with weights, which the labels do not


def _list_placeholders(value: Value) -> list[Placeholder]:
    return filter_marks(value.collect_provenance(), Placeholder)


class TensorFlow(Framework):
    def __init__(self, context: DomainContext) -> None:
        super().__init__(context)
        self._graph = Record()  # `model`, `previous_model`, and the provenance of each collection
        self._has_placeholders = False

    def call_function(self, qualified_name: str, call: Call) -> Value | None:
        if not qualified_name.startswith("tensorflow."):
            return None
        name = qualified_name.rpartition(".")[2]
        if name in ("placeholder", "placeholder_with_default", "sparse_placeholder"):
            self._has_placeholders = True
            return Data(OPAQUE, frozenset({Placeholder()}))
        if name in _INITIALIZING:
            return Data(OPAQUE, frozenset({INITIALIZES}))
        if not self._has_placeholders or name[:1].isupper():
            return None
        if name in ("add_to_collection", "get_collection"):
            return self._access_collection(call)
        provenance = call.provenance | ({TRAINS} if name in _TRAINING else set())
        axis = call.get(1 if name.startswith("reduce_") else None, "axis", "reduction_indices")
        if _REDUCING.search(qualified_name) and get_constant(axis, axis) is None:
            return Data(SUMMARY, provenance)
        tensors = [case for value in call.values for case in list_cases(value) if _list_placeholders(case)]
        if not tensors:
            return None
        for placeholder in filter_marks(provenance, Placeholder) if _WEIGHTED.search(name) else ():
            placeholder.is_feature = True
        return Data(
            SUMMARY if all(to_data(tensor).kind <= SUMMARY for tensor in tensors) else OPAQUE, provenance
        )

    def _access_collection(self, call: Call) -> Value:
        key = "collection", (call.get(0, "name", "key") or NONE).term
        members = [*filter(None, [self._graph.slots.get(key), call.get(1, "value")])]
        kind = max((to_data(member).kind for member in members), default=SUMMARY)
        self.context.heap.write(self._graph, key, collection := Data(kind, collect_provenance(members)))
        return Sequence([collection], is_open=True)

    def call_method(self, receiver: Value, name: str, call: Call) -> Value | None:
        context = self.context
        if not isinstance(receiver, Data):
            return None
        if name == "gradient" and (loss := call.get(0, "target")):
            provenance = scoring.reduce_residuals(context, call.node, loss.collect_provenance())
            training.propagate_backward(context, provenance, call)
            return context.create_unknown(call.node)
        if name == "apply_gradients" and not self._has_placeholders:
            return context.interpreter.call_method(receiver, "step", call.with_args())
        if not self._has_placeholders:
            return None
        if name in _TRAINING:
            return Data(OPAQUE, call.provenance | {TRAINS})
        if name == "restore":
            self._restore_weights()
            return NONE
        if name in ("run", "eval") and (
            _list_placeholders(receiver) or receiver.provenance & {TRAINS, INITIALIZES}
        ):
            return self._run(call, receiver, call.get(0, "feed_dict"))
        if name == "run" and (fetches := call.get(0, "fetches")):
            feed = call.get(1, "feed_dict")
            if isinstance(feed, Dictionary) or INITIALIZES in fetches.collect_provenance():
                return self._run(call, fetches, feed)
        return None

    def _create_model(self) -> LibraryObject:
        model = LibraryObject("graph", None, [], {})
        model.is_network = model.keeps_weights = model.is_fed_by_loader = True
        self.context.heap.write(self._graph, "previous_model", self._graph.slots.get("model"))
        self.context.heap.write(self._graph, "model", model)
        return model

    def _get_model(self, key: str = "model") -> LibraryObject | None:
        """Branches that each initialise the variables differ in nothing, so the most trained stands for all."""
        models = list_cases(self._graph.slots.get(key, NONE))
        return max(
            (model for model in models if isinstance(model, LibraryObject)),
            key=lambda model: (model.trained is not None, model.created_at),
            default=None,
        )

    def _restore_weights(self) -> None:
        self.context.record_weight_reset()
        model, previous = self._get_model(), self._get_model("previous_model")
        if model and previous and previous.trained and not model.trained:
            self.context.heap.write(self._graph, "model", previous)

    def _run(self, call: Call, fetches: Value, feed: Value | None) -> Value:
        context, fetched = self.context, fetches.collect_provenance()
        if INITIALIZES in fetched:
            self._create_model()
            return NONE
        if (model := self._get_model()) is None:
            model = self._create_model()
            model.initialization_order = 0  # nothing shows that a loop initialises it
        features, is_fed_back = self._gather_features(call, feed, fetched, model)
        if TRAINS in fetched:
            training.record_fit(context, model, call, features, None).name = context.quote_receiver(call)
        predicted = scoring.predict(context, model, features, features.variable)
        (prediction,) = scoring.list_predictions(predicted)
        prediction.trained_on = features.rows if TRAINS in fetched else None
        prediction.is_forecast = is_fed_back and TRAINS not in fetched

        def fetch(tensor: Value) -> Value:
            tensor = tensor.resolve()
            if isinstance(tensor, Sequence) and not tensor.is_open:
                return tensor.derive(map(fetch, tensor.items))
            if isinstance(tensor, Dictionary):
                return Dictionary([(key, fetch(value)) for key, value in tensor.pairs], tensor.is_open)
            if TRAINS in tensor.collect_provenance():
                return NONE
            if to_data(tensor).kind > SUMMARY:
                return predicted.derive()
            if len(_list_placeholders(tensor)) < 2:  # a penalty or a learning rate
                return Data(SUMMARY)
            residual = Residual([(prediction, prediction.features)], [])
            return Data(SUMMARY, scoring.record_scores(context, call.node, "score", residual))

        return fetch(fetches)

    def _gather_features(
        self, call: Call, feed: Value | None, fetched: Provenance, model: LibraryObject
    ) -> tuple[Data, bool]:
        """Return the rows that are fed as features, and whether the model's own outputs are among them."""
        fed = [
            (_list_placeholders(key), data)
            for key, value in (feed.pairs if isinstance(feed, Dictionary) else ())
            if (data := to_data(value)).kind >= OPAQUE
        ]
        fed = [pair for pair in fed if not fetched.isdisjoint(pair[0])] or fed
        weighted = [data for placeholders, data in fed if any(own.is_feature for own in placeholders)]
        inputs = weighted or [data for _, data in fed[:1]]
        main = select_row_source(inputs) or self.context.create_unknown(call.node)
        features = main.erase_columns(collect_provenance(inputs))
        if all(data.rows.origin.role == main.rows.origin.role for data in inputs):
            features.rows = unite_rows([main.rows, *(data.rows for data in inputs if data.rows.input_files)])
        masks = [data for _, data in fed if "mask" in data.variable.lower() and data.kind != ROW]
        if masks and main.kind != ROW and not masks[0].mask and masks[0].rows.key == main.rows.key:
            features.rows = self.context.create_unknown_subset(features.rows)  # the nodes of a graph
        is_fed_back = any(prediction.model is model for prediction in scoring.list_predictions(main))
        if any(prediction.model is model for prediction in scoring.list_predictions(features)):
            features.provenance = remove_marks(features.provenance, Prediction)
        return features, is_fed_back


MODEL = TensorFlow
