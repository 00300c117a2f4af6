"""A finding as the data flow of its rows, from their source to the score."""

from heldout.findings import Evidence, Finding, Stage

# A finding's evidence omits its primary location. This gives the stage of that location.
_PRIMARY_STAGES: dict[Stage, tuple[str, ...]] = {
    "step": ("HO101", "HO102", "HO103", "HO104"),
    "resample": ("HO202",),
    "fit": ("HO201", "HO203", "HO204", "HO401"),
    "choice": ("HO301", "HO302", "HO303", "HO305", "HO308"),
    "evaluation": ("HO304", "HO306", "HO307", "HO406"),
}
_STAGE_ORDER: tuple[Stage, ...] = ("source", "step", "resample", "split", "fit", "evaluation", "choice")


def get_primary_stage(finding: Finding) -> Stage:
    if finding.fit_at:
        return "split"
    for stage, codes in _PRIMARY_STAGES.items():
        if finding.code in codes:
            return stage
    # For any other rule, it is the stage that the evidence lacks.
    present = {evidence.stage for evidence in finding.evidence}
    usual: tuple[Stage, ...] = ("split", "fit", "evaluation")
    return next((stage for stage in usual if stage not in present), "step")


def get_primary_evidence(finding: Finding) -> Evidence:
    return Evidence(get_primary_stage(finding), finding.label or finding.message, finding.at)


def steps_follow_split(finding: Finding) -> bool:
    return finding.code == "HO104"


def list_flow_evidence(finding: Finding) -> list[Evidence]:
    def get_rank(evidence: Evidence) -> float:
        is_after_split = evidence.stage == "step" and steps_follow_split(finding)
        return _STAGE_ORDER.index("split") + 0.5 if is_after_split else _STAGE_ORDER.index(evidence.stage)

    files = [evidence for evidence in finding.evidence if evidence.stage == "file"]
    others = [evidence for evidence in finding.evidence if evidence.stage not in ("file", "call")]
    flow = sorted((*others, primary := get_primary_evidence(finding)), key=get_rank)
    index = flow.index(primary)
    flow[index:index] = [evidence for evidence in finding.evidence if evidence.stage == "call"]
    # A file may be written at any stage, so it goes before the evidence that follows it in the finding.
    for file in files:
        later = (one for one in finding.evidence[finding.evidence.index(file) :] if one in others)
        following = next(later, None)
        flow.insert(flow.index(following) if following else len(flow), file)
    return flow
