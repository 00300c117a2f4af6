"""HO408: one feature predicts the label almost perfectly, and far better than all others together."""

from collections.abc import Iterator

from heldout.rules.observed import get_causes
from heldout.rules.protocol import Protocol
from heldout.rules.rule import Breach, Rule
from heldout.rules.wording import build_evidence
from heldout.trace.observations import LabelProxies, Proxy

_MAX_DESCRIBED_PROXIES = 5


def _format_name(proxy: Proxy) -> str:
    return f"column {proxy.position}" if proxy.name is None else f"`{proxy.name}`"


def _describe_proxy(proxy: Proxy, metric: str) -> str:
    subject = (
        f"Whether {_format_name(proxy)} is missing"
        if proxy.by_missingness
        else f"Alone, {_format_name(proxy)}"
    )
    return f"{subject} gives {metric} of {proxy.score:.3f}; the other features together give {proxy.joint_score:.3f}."


def check(protocol: Protocol) -> Iterator[Breach]:
    for found in protocol.trace.observations:
        if not isinstance(found, LabelProxies) or (fit := found.evaluation.fit) is None:
            continue
        dominant = [proxy for proxy in found.proxies if proxy.is_dominant]
        proxies = dominant or found.proxies
        described = proxies[:_MAX_DESCRIBED_PROXIES]
        names = ", ".join(map(_format_name, described))
        names += f" and {len(proxies) - len(described):,} more" * (len(proxies) > len(described))
        metric = "a balanced accuracy" if found.is_classification else "a rank R-squared"
        yield Breach(
            fit.at,
            f"{names} {'predicts' if len(proxies) == 1 else 'each predict'} the label almost perfectly, "
            + (
                "far better than the other features together"
                if dominant
                else "but the other features do about as well"
            ),
            label="a feature reveals the label",
            why="A feature that is recorded after the outcome, or derived from it, will not be known for new rows.",
            remedy="Check that the feature is known at prediction time, and leave it out if it is not.",
            evidence=build_evidence(found.evaluation, fit.at),
            evaluations=(found.evaluation,),
            level=None if dominant else "note",
            causes=get_causes(protocol, fit),
            columns=tuple(str(proxy.position) if proxy.name is None else proxy.name for proxy in proxies),
            details=(
                *(_describe_proxy(proxy, metric) for proxy in described),
                f"The scores are cross-validated on a sample of {found.sampled_rows:,} training rows.",
            ),
        )


RULE = Rule(
    "HO408",
    "label-proxy",
    "warning",
    "One feature predicts the label almost perfectly, and far better than all others together",
    check,
    precedence=166,
)
