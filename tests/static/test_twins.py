import pytest
from static_support import check_file, parse_expected_findings, read_cases, write_program

CASES = [pytest.param(case, id=case.title) for case in read_cases()]
# These clean twins make a choice on validation rows and have no final test, which is note HO305.
WITHOUT_FINAL_TEST = {
    "deep_learning: a record has a list that was looked up among all the rows",
    "folds: walk-forward folds are selected by dates that move with a loop",
    "index_lists: walk-forward folds are listed as dates",
    "masking: a transform for testing does not make a test set",
    "masking: an unknown function is given the test rows among others",
    "networks: Keras generators are named by their folder",
    "networks: a graph split by masks",
    "networks: a named split of a TensorFlow data set",
    "networks: a schedule that follows a score",
    "networks: an early stopper from another package",
    "networks: hits are masked after the comparison",
    "networks: saving when the loss equals the least so far",
    "networks: several splits asked for at once",
    "networks: skorch",
    "selection: Ray Tune",
    "selection: XGBoost watches only its last set",
    "selection: a conditional expression picks the better model",
    "selection: a function that has the test rows splits its training rows",
    "selection: a sort key picks its score",
    "selection: a sweep in a pool of workers",
    "selection: a sweep of futures",
    "selection: a table of results holds the ids of runs",
    "selection: a table of results is ranked by one of its columns",
    "selection: hyperopt",
    "selection: the best number of boosting rounds",
    "selection: the first row of a ranking",
    "workflows: a Weights & Biases sweep",
    "workflows: a helper that splits its argument leaves the name to its caller",
}


@pytest.mark.parametrize("case", CASES)
def test_leak_is_reported_on_the_marked_line(tmp_path, case):
    result = check_file(write_program(tmp_path, case.leaky))
    assert result.findings == parse_expected_findings(case.leaky) != []
    assert "leaking" in {status for _, status in result.verdicts}


@pytest.mark.parametrize("case", CASES)
def test_clean_twin_is_verified(tmp_path, case):
    result = check_file(write_program(tmp_path, case.clean))
    assert result.findings == []
    codes = [code for _, code in result.notes if code != "HO307"]  # many twins log the test score
    assert codes == (["HO305"] if case.title in WITHOUT_FINAL_TEST else [])
    assert result.verdicts
    lines = enumerate(case.clean.splitlines(), 1)
    expected = {(number, "unverified") for number, line in lines if "# unverified" in line}
    assert {(number, status) for number, status in result.verdicts if status != "verified"} == expected
