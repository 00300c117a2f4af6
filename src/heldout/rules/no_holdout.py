"""HO204: every evaluation is on the model's own training rows."""

from collections.abc import Iterator

from heldout.findings import Evidence
from heldout.rules.protocol import Protocol, get_condition
from heldout.rules.rule import Breach, Rule


def check(protocol: Protocol) -> Iterator[Breach]:
    trace = protocol.trace
    if not trace.whole_program or trace.untraced or len(protocol.scored) < len(trace.evaluations):
        return
    if not all(evaluation.features.rows.within(fit.features.rows) for evaluation, fit in protocol.scored):
        return
    described = {fit.at for _, fit in protocol.scored if fit.descriptive}  # a helper may show them only once
    by_overrides = sorted(protocol.scored, key=lambda pair: len(get_condition(pair[0]).overridden_options))
    for evaluation, fit in by_overrides:
        if not (fit.unsupervised or fit.at in described or fit.baseline):
            yield Breach(
                fit.at,
                f"`{fit.name}` is scored only on the rows that it was trained on",
                label="no rows are held out from this fit",
                why="A training score shows how well the model remembers, not how it does on new rows.",
                remedy=f"Set rows of `{fit.features.name}` aside before training and score on those, or cross-validate.",
                evidence=(Evidence("evaluation", "scored on its training rows here", evaluation.at),),
                evaluations=(evaluation,),
                causes=(fit,),
            )
            return


RULE = Rule(
    "HO204",
    "no-holdout",
    "warning",
    "Every evaluation is on the model's own training rows",
    check,
    precedence=190,
)
