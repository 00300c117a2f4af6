"""Summarise the traces of a program as a diagram. Repetitions of an event, as in a loop, become one node."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from operator import attrgetter
from pathlib import PurePath

from heldout.diagrams import Diagram, Node, NodeKind
from heldout.findings import Finding, Verdict
from heldout.location import Location
from heldout.rules.calls import Event, find_blamed_event
from heldout.rules.protocol import lineage
from heldout.rules.rule import Breach
from heldout.rules.verdicts import find_gap, find_leaking
from heldout.trace import Choice, Evaluation, Fit, Origin, Resample, Rows, Step, Trace, role_in_name

_GENERIC_METRICS = ("score", "predictions", "search", "eval_set")


class _Lane:
    """The sets of rows that come from the same rows by the same line."""

    def __init__(self, index: int, origin: Origin, parents: tuple[_Lane, ...]) -> None:
        self.index, self.origin, self.parents = index, origin, parents
        self.split = self.origin.split if len(parents) == 1 else None
        self.paths, self.sizes = set[str](), set[int]()
        self.name = self.origin.name if len(parents) < 2 else None
        self.rows: Rows | None = None  # the first set
        self.is_placed = False

    def is_sibling(self, other: _Lane) -> bool:
        """Whether one split makes both. Slices and masks each have a line of their own."""
        if not (self.split and other.split and self.parents == other.parents):
            return False
        return self.split.at == other.split.at or (
            not (self.split.folds or other.split.folds)
            and self.rows is not None
            and other.rows is not None
            and self.rows.overlaps(other.rows) is False
        )

    def to_node(self) -> Node:
        origin, is_union = self.origin, len(self.parents) > 1
        role = "" if is_union else origin.role or ("validation" if origin.set_aside else "")
        details = [_format_sizes(self.sizes)] if self.sizes else []
        if self.split and origin.is_fold:
            role = "validation" if origin.set_aside or origin.role in ("validation", "test") else "train"
            title = "training folds" if role == "train" else "held-out fold"
        elif self.paths and not self.parents:
            title = ", ".join(sorted(_shorten_path(path) for path in self.paths))
            details.insert(0, self.name or "")
        else:
            kind = origin.role or ("held-out" if origin.set_aside else "other" if self.parents else "input")
            title = self.name or ("concatenated rows" if is_union else f"{kind} rows")
        if origin.role and not origin.is_fold and not is_union and self.name and role_in_name(title) != role:
            details.append(f"{role} set" if role != "train" else "training set")
        at = None if self.parents else origin.at
        inputs = tuple(parent.index for parent in self.parents)
        return Node("rows", title, ", ".join(filter(None, details)), at, self.index, inputs, role)


def _shorten_path(path: str) -> str:
    """A loader that has no known path is named by its call."""
    return path if "(" in path else "/".join(PurePath(path).parts[-2:])


def _format_sizes(sizes: set[int]) -> str:
    return f"{min(sizes):,} to {max(sizes):,} rows" if len(sizes) > 1 else f"{min(sizes):,} rows"


class DiagramBuilder:
    def __init__(self, find_parents: Callable[[Rows], Sequence[Rows]] = attrgetter("parents")) -> None:
        self._find_parents = find_parents
        self._lanes: dict[Hashable, _Lane] = {}
        self._lanes_by_rows: dict[Rows, _Lane] = {}
        self._descendants: set[Rows] = set()  # whose parents are being looked up
        self._events: dict[Hashable, tuple[int, Node]] = {}
        self._details: dict[Hashable, dict[str, None]] = defaultdict(dict)  # classes or metrics, by node
        self._codes_by_location: dict[Location, str] = {}
        self._unattached: dict[Location, Verdict] = {}
        self._families: dict[str, dict[Location, set[str]]] = {}  # by the name and the line of a fit

    def add_trace(
        self, trace: Trace, results: Sequence[tuple[Finding, Breach]], verdicts: Iterable[Verdict]
    ) -> None:
        failures = [(finding, breach) for finding, breach in results if finding.level != "note"]
        codes = {find_blamed_event(breach): finding.code for finding, breach in failures}
        self._codes_by_location |= {finding.at: finding.code for finding, _ in failures}
        statuses = self._judge_evaluations(trace, results, list(verdicts))
        events = _list_events(trace)
        fits = [event for event in events if isinstance(event, Fit)]
        fit_locations = {fit.at for fit in fits}
        for fit in fits:
            self._families.setdefault(fit.name, {}).setdefault(fit.at, set()).add(fit.family)
        for event in events:
            if isinstance(event, Step) and event.at in fit_locations and event not in codes:
                continue  # a model whose output is a feature
            key, node = self._describe_event(event, statuses)
            order, known = self._events.get(key, (event.order, node))
            self._events[key] = order, known._replace(code=known.code or codes.get(event, ""))
        for evaluation in trace.evaluations:
            for path, written_at, read_at, order, rows in evaluation.transfers:
                lane = self._get_lane(rows).index if rows else None
                node = Node("file", path, f"read in {PurePath(read_at.path).name}", written_at, lane)
                self._events.setdefault((path, written_at), (order, node))

    def add_input_files(self, rows: Rows, paths: Iterable[str]) -> None:
        """Name the files that `rows` come from, where only the source shows them."""
        lane = self._get_lane(rows)
        while len(lane.parents) == 1:
            lane = lane.parents[0]
        lane.paths.update(paths)

    def build(self, program: str, earlier_stages: Iterable[str]) -> Diagram:
        nodes: list[Node] = []
        splits = [(lane.split.order, lane) for lane in self._lanes.values() if lane.split]
        items: list[tuple[int, _Lane | Node]] = [*splits, *self._list_event_nodes()]
        lanes = list(self._lanes.values())
        for _, item in sorted(items, key=lambda pair: pair[0]):
            if isinstance(item, _Lane):
                self._place_lane(item, nodes)
                continue
            for index in (*item.inputs, item.lane):
                if index is not None:
                    self._place_lane(lanes[index], nodes)
            nodes.append(item)
        for at, verdict in self._unattached.items():
            nodes.append(Node("evaluation", "unknown rows", "", at, status=verdict.status))
        return Diagram(
            program, tuple(nodes), tuple({path: None for path in earlier_stages if path != program})
        )

    def _judge_evaluations(
        self, trace: Trace, results: Sequence[tuple[Finding, Breach]], verdicts: list[Verdict]
    ) -> dict[Evaluation, str]:
        """A line that scores several sets of rows has one verdict, though a leak may affect only some of them."""
        by_site = {verdict.at.site: verdict for verdict in verdicts}
        by_location = {verdict.at: verdict for verdict in verdicts}
        leaking = set(find_leaking(trace, results))
        leaking_locations = {evaluation.at for evaluation in leaking}
        statuses: dict[Evaluation, str] = {}
        for evaluation in trace.evaluations:
            verdict = by_location.get(evaluation.at) or by_site.get(evaluation.at.site)
            statuses[evaluation] = verdict.status if verdict else "unverified"
            if evaluation not in leaking and evaluation.at in leaking_locations:
                statuses[evaluation] = "unverified" if find_gap(evaluation) else "verified"
        sites = {evaluation.at.site for evaluation in trace.evaluations}
        self._unattached |= {verdict.at: verdict for verdict in verdicts if verdict.at.site not in sites}
        return statuses

    def _describe_event(self, event: Event, statuses: dict[Evaluation, str]) -> tuple[Hashable, Node]:
        if isinstance(event, Choice):
            title = {"tune": "the best candidate", "stop": "the epoch"}.get(event.kind)
            title = title or ("a parameter" if event.setting == "unknown" else f"the {event.setting}")
            node = Node(
                "choice",
                title,
                f"by {event.what.replace('`', '')}",
                event.at,
                self._get_lane(_get_rows(event)).index,
            )
            return node, node
        if isinstance(event, (Step, Resample)):
            kind: NodeKind = "step" if isinstance(event, Step) else "resample"
            detail = "reads the labels" if isinstance(event, Step) and event.reads_labels else ""
            node = Node(kind, event.what, detail, event.at, self._get_lane(event.rows).index)
            return node, node
        lane = self._get_lane(event.features.rows, event.features.name)
        if isinstance(event, Fit):
            node = Node("fit", event.name, "", event.at, lane.index)
            self._details[node][event.family if event.family not in (event.name, "model") else ""] = None
            return node, node
        fit, is_logged = event.fit, event.is_per_epoch or event.monitored
        inputs = (self._get_lane(fit.features.rows, fit.features.name).index,) if fit else ()
        node = Node("evaluation", "", "", event.at, lane.index, inputs, statuses[event])
        # The metrics of one fit on the same rows share a node.
        key = node._replace(at=fit.at if fit else event.at), is_logged
        metric = "each epoch" if is_logged else "" if event.metric in _GENERIC_METRICS else event.metric
        self._details[key][metric] = None
        return key, node._replace(title=self._get_model_name(fit) if fit else "an unknown model")

    def _get_model_name(self, fit: Fit) -> str:
        """Where several lines fit different models under one name, the class tells them apart."""
        by_line = self._families.get(fit.name, {})
        is_ambiguous = any(families != {fit.family} for families in by_line.values())
        return fit.family if is_ambiguous and len(by_line.get(fit.at, ())) == 1 else fit.name

    def _list_event_nodes(self) -> Iterator[tuple[int, Node]]:
        for key, (order, node) in self._events.items():
            yield order, node._replace(detail=", ".join(filter(None, self._details[key])) or node.detail)

    def _get_lane(self, rows: Rows, name: str = "") -> _Lane:
        if (lane := self._lanes_by_rows.get(rows)) is None:
            lane = self._lanes_by_rows[rows] = self._find_lane(rows, name)
            lane.rows = lane.rows or rows
            lane.paths |= rows.input_files
            if rows.size is not None and (lane.origin.is_fold or not lane.sizes):
                lane.sizes.add(rows.size)
        if name and (not lane.name or (role_in_name(lane.name) != lane.origin.role == role_in_name(name))):
            lane.name = name
        return lane

    def _find_lane(self, rows: Rows, name: str) -> _Lane:
        # Equal rows can make two observed sets contain each other, which must not form a cycle.
        self._descendants.add(rows)
        origin, parent_rows = (
            rows.origin,
            [one for one in self._find_parents(rows) if one not in self._descendants],
        )
        parents = tuple({self._get_lane(parent): None for parent in parent_rows})
        self._descendants.remove(rows)
        if len(parents) == 1 and (len(parent_rows) > 1 or (not origin.split and parent_rows[0].within(rows))):
            return parents[0]
        key: Hashable
        if len(parents) > 1:
            key = frozenset(parents)
        elif origin.split:
            # The rows that a split divides may be used by nothing else.
            parents = parents or (self._intern_lane(origin.split.at, Origin(), ()),)
            key = parents, origin.split.at, origin.set_aside, None if origin.is_fold else origin.name
        elif rows.size is not None:
            key = parents, origin.name or name or rows
        else:
            key = origin.at, rows.input_files, origin.role, None if origin.at else origin.name or name
        return self._intern_lane(key, origin, parents)

    def _intern_lane(self, key: Hashable, origin: Origin, parents: tuple[_Lane, ...]) -> _Lane:
        if key not in self._lanes:
            self._lanes[key] = _Lane(len(self._lanes), origin, parents)
        return self._lanes[key]

    def _place_lane(self, lane: _Lane, nodes: list[Node]) -> None:
        """Append the nodes that lead to `lane`. All the parts of a split follow it at once."""
        if lane.is_placed:
            return
        for parent in lane.parents:
            self._place_lane(parent, nodes)
        parts = [lane]
        if split := lane.split:
            title = "into folds" if split.folds else "at random" if split.shuffled else "rows"
            code = self._codes_by_location.get(split.reshuffled_at or split.at, "")
            is_blamed = code == "HO404" or split.reshuffled_at
            nodes.append(
                Node("split", title, "", split.at, lane.parents[0].index, code=code if is_blamed else "")
            )
            parts = [
                other for other in self._lanes.values() if not other.is_placed and lane.is_sibling(other)
            ]
        for part in sorted(parts, key=lambda part: (part.origin.set_aside, part.origin.role != "train")):
            part.is_placed = True
            nodes.append(part.to_node())


def _list_events(trace: Trace) -> list[Event]:
    fits = {fit: None for one in trace.evaluations if one.fit for fit in lineage(one.fit)}
    scored: list[Fit | Evaluation] = [*fits, *trace.evaluations]
    causes: set[Step | Resample] = {
        cause for one in scored for cause in one.features.steps | one.features.resamples
    }
    choices = [choice for choice in trace.choices if choice.evaluations]
    events: list[Event] = [*causes, *scored, *choices]
    # In a run, a search's folds have the same order as its final fit.
    return sorted(events, key=lambda event: (event.order, not _get_rows(event).origin.is_fold))


def _get_rows(event: Event) -> Rows:
    if isinstance(event, (Step, Resample)):
        return event.rows
    return event.evaluations[0].features.rows if isinstance(event, Choice) else event.features.rows
