"""`check` never contradicts what the auditor observes over all flag assignments of a generated program."""

import itertools
from collections import Counter, defaultdict
from pathlib import Path

import pytest
from run_support import audit_text
from static_support import check_file, write_program
from training_generator import FLAGS, TrainingGenerator

PROGRAMS_PER_BATCH = 16
MIN_DECIDED_SHARE = 0.9


@pytest.fixture
def observation_only(audit_environment, monkeypatch):
    """The auditor must not consult the analyser under test; if it does, its report has a problem."""

    def reject_analysis(*arguments, **options):
        raise AssertionError("the oracle called the static analyser")

    monkeypatch.setattr("heldout.static.analysis.analyse", reject_analysis)


def observe_statuses(program):
    """Return the status of each evaluated line: leaking if it leaks under any flag assignment."""
    statuses = defaultdict(set)
    for assignment in itertools.product([False, True], repeat=len(FLAGS)):
        for flag, is_set in zip(FLAGS, assignment, strict=True):
            Path(flag).touch() if is_set else Path(flag).unlink(missing_ok=True)
        report = audit_text(program)
        assert not report.problems, program
        assert {verdict.status for verdict in report.verdicts} in ({"verified"}, {"leaking"}), program
        for verdict in report.verdicts:
            statuses[verdict.at.line].add(verdict.status)
    return {line: "leaking" if "leaking" in observed else "verified" for line, observed in statuses.items()}


@pytest.mark.slow
@pytest.mark.usefixtures("observation_only")
@pytest.mark.parametrize("batch", range(3))
def test_check_agrees_with_the_observed_runs(tmp_path, batch):
    totals, decided = Counter(), Counter()
    for seed in range(batch * PROGRAMS_PER_BATCH, (batch + 1) * PROGRAMS_PER_BATCH):
        program = TrainingGenerator(seed).generate_program()
        observed = observe_statuses(program)
        result = check_file(write_program(tmp_path, program))
        predicted = dict(result.verdicts)
        for line, status in observed.items():
            assert predicted.get(line) in (status, "unverified"), f"seed {seed}, line {line}:\n{program}"
            totals[status] += 1
            decided[status] += predicted[line] == status
        assert "leaking" in observed.values() or not result.findings, f"seed {seed}:\n{program}"
    for status in ("leaking", "verified"):
        assert totals[status] >= 5
        assert decided[status] >= MIN_DECIDED_SHARE * totals[status]
