"""Programs that depend on one another through the files that they write and read."""

import pytest
from check_support import build_notebook, write_files
from static_support import EXPECT, PRELUDE, SHORTHAND

HEADER = PRELUDE + "import argparse, csv, glob, json, os, pickle, random, shutil, sys\nimport joblib\n"
LOAD = f"{SHORTHAND['LOAD']}\n{SHORTHAND['XY']}\n"
SCALE = "X = StandardScaler().fit_transform(X)  # expect: HO101\n"
SPLIT, FIT, SCORE = (f"{SHORTHAND[name]}\n" for name in ("SPLIT", "FIT", "SCORE"))
SAVE = 'np.savez("parts", X_train=X_train, X_test=X_test, y_train=y_train, y_test=y_test)\n'
RESTORE = """\
parts = np.load("parts.npz")
X_train, X_test, y_train, y_test = (parts[key] for key in ("X_train", "X_test", "y_train", "y_test"))
"""


@pytest.fixture
def check_project(project, check):
    """Write the programs, and return the report after comparing its findings with their `# expect` comments."""

    def check_project(files, *arguments):
        files = {name: HEADER + text if name.endswith(".py") else text for name, text in files.items()}
        write_files(files | {"pyproject.toml": ""})
        result = check(*arguments)
        expected = [(name, code) for name in sorted(files) for code in EXPECT.findall(files[name])]
        assert (result.found, result.problems) == (expected, {})
        return result.report

    return check_project


def list_statuses(report):
    return [verdict["status"] for verdict in report["verdicts"]]


FORMATS = {
    "csv": ('pd.DataFrame(X).to_csv("x.csv")', 'X = pd.read_csv("x.csv")'),
    "parquet": ('pd.DataFrame(X).to_parquet(path="x.pq")', 'X = pd.read_parquet("./x.pq")'),
    "npy": ('np.save("x", X)', 'X = np.load("x.npy")'),
    "raw": ('X.tofile("x.bin")', 'X = np.fromfile("x.bin")'),
    "pickle": ('pickle.dump({"x": [X]}, open("x.p", "wb"))', 'X = pickle.load(open("x.p", "rb"))["x"][0]'),
    "joblib": ('joblib.dump((X, 1), "x.jl")', 'X, _ = joblib.load("x.jl")'),
    "json": ('json.dump(X.tolist(), open("x.json", "w"))', 'X = np.array(json.load(open("x.json")))'),
    "hdf": ('pd.DataFrame(X).to_hdf("x.h5", key="x")', 'X = pd.read_hdf("x.h5", "x")'),
    "h5py": (
        'import h5py\nwith h5py.File("x.h5", "w") as f:\n    f.create_dataset("x", data=X)\n    f["y"] = y',
        'import h5py\nX = h5py.File("x.h5")["x"][:]',
    ),
    "lines": (
        'writer = csv.writer(open("x.csv", "w"))\nfor row in X:\n    writer.writerow(row)',
        'X = np.loadtxt("x.csv")',
    ),
    "percent": ('np.save("%s/features.npy" % sys.argv[1], X)', 'X = np.load("build/features.npy")'),
}


@pytest.mark.parametrize("step", [SCALE, ""], ids=["leaky", "clean"])
@pytest.mark.parametrize(("write", "read"), FORMATS.values(), ids=FORMATS)
def test_rows_keep_their_history_in_a_file(check_project, write, read, step):
    report = check_project(
        {"prepare.py": LOAD + step + write, "train.py": f"{LOAD}{read}\n{SPLIT}{FIT}{SCORE}"}
    )
    assert list_statuses(report) == ["leaking" if step else "verified"]


CHAIN = {
    "a_scale.py": LOAD + SCALE + 'np.save("scaled", X)\nnp.save("labels", y)\n',
    "b_split.py": 'X, y = np.load("scaled.npy"), np.load("labels.npy")\n' + SPLIT + SAVE,
    "c_train.py": RESTORE + FIT + 'joblib.dump(model, "model.joblib")\n',
    "d_score.py": RESTORE + 'model = joblib.load("model.joblib")\n' + SCORE,
}


def test_evidence_lists_the_chain_of_files(check_project):
    (finding,) = check_project(CHAIN)["findings"]
    assert [(evidence["stage"], evidence["path"]) for evidence in finding["evidence"]] == [
        ("file", "a_scale.py"),
        ("file", "a_scale.py"),
        ("split", "b_split.py"),
        ("file", "b_split.py"),
        ("fit", "c_train.py"),
        ("file", "c_train.py"),
        ("evaluation", "d_score.py"),
    ]


@pytest.mark.parametrize("named", CHAIN)
def test_one_named_stage_reports_the_leak_of_its_pipeline(check_project, named):
    check_project(CHAIN, named)


def test_an_unrelated_file_reports_nothing(check_project, check):
    check_project(CHAIN | {"other.py": 'np.save("other", np.load("scaled_too.npy"))\n'})
    assert check("other.py").found == []


def test_editing_a_writer_invalidates_the_cached_reader(check_project):
    check_project(CHAIN)
    report = check_project(CHAIN | {"a_scale.py": CHAIN["a_scale.py"].replace(SCALE, "")})
    assert list_statuses(report) == ["verified"]


def test_a_notebook_reads_through_a_parent_directory(check_project):
    reader = build_notebook(HEADER, RESTORE.replace("parts.npz", "../data/parts.npz"), FIT + SCORE)
    writer = LOAD + SCALE + SPLIT + SAVE.replace('"parts"', '"data/parts"')
    check_project({"src/prepare.py": writer, "notebooks/train.ipynb": reader})


def test_a_bare_name_in_another_directory_is_another_file(check_project):
    writer = LOAD + SCALE.partition("#")[0] + "\n" + SPLIT + SAVE
    check_project({"first/prepare.py": writer, "second/train.py": RESTORE + FIT + SCORE})


@pytest.mark.parametrize(
    ("seed", "status"),
    [("0", "verified"), ("1", "leaking"), ("int(input())", "unverified")],
)
def test_a_saved_model_knows_its_split(check_project, seed, status):
    marker = "  # expect: HO201" * (status == "leaking")
    report = check_project({
        "train.py": f'{LOAD}{SPLIT}{FIT.rstrip()}{marker}\njoblib.dump(model, "model.joblib")\n',
        "score.py": LOAD + SPLIT.replace("=0", f"={seed}") + 'model = joblib.load("model.joblib")\n' + SCORE,
    })  # fmt: skip
    assert list_statuses(report) == [status]


@pytest.mark.parametrize("is_scored_later", [True, False])
def test_a_later_stage_clears_a_training_score(check_project, is_scored_later):
    load = 'df = pd.read_csv("{}.csv")\n' + SHORTHAND["XY"] + "\n"
    train = "model = SVC().fit(X, y)\nprint(model.score(X, y))\njoblib.dump(model, sys.argv[1])\n"
    use = "print(model.score(X, y))" if is_scored_later else "model.predict(X)"
    report = check_project({
        "train.py": load.format("train") + train,
        "use.py": load.format("test") + f"model = joblib.load(sys.argv[1])\n{use}\n",
    })  # fmt: skip
    assert set(list_statuses(report)) == {"verified" if is_scored_later else "unverified"}


def test_an_unknown_model_path_is_not_guessed_among_several_writers(check_project):
    train = LOAD + "joblib.dump(SVC().fit(X, y), sys.argv[1])\n"
    score = LOAD + SPLIT + "model = joblib.load(sys.argv[1])\n" + SCORE
    report = check_project({"first.py": train, "second.py": train, "score.py": score})
    assert list_statuses(report) == ["unverified"]


@pytest.mark.parametrize("step", [SCALE, ""], ids=["leaky", "clean"])
def test_the_modes_of_one_script_are_stages(check_project, step):
    def indent(code):
        return "".join(f"    {line}\n" for line in code.splitlines())

    modes = {
        "features": LOAD + step + 'np.save("x", X)\nnp.save("y", y)',
        "split": 'X, y = np.load("x.npy"), np.load("y.npy")\n' + SPLIT.replace(", random_state=0", "") + SAVE,
        "train": RESTORE + FIT + 'joblib.dump(model, "model.joblib")',
        "score": RESTORE + 'model = joblib.load("model.joblib")\n' + SCORE,
    }
    script = 'parser = argparse.ArgumentParser()\nparser.add_argument("--mode", default="score")\n'
    script += "mode = parser.parse_args().mode\n"
    script += "el".join(f'if mode == "{mode}":\n{indent(code)}' for mode, code in modes.items())
    assert list_statuses(check_project({"main.py": script})) == ["leaking" if step else "verified"]


def test_a_file_that_is_overwritten_later_is_an_input(check_project):
    script = LOAD + SPLIT + FIT + SCORE + '(df - df.mean()).to_csv("rows.csv")\n'
    assert list_statuses(check_project({"train.py": script})) == ["verified"]


IMAGES = """\
import cv2
names = glob.glob("raw/*.png")
{before}
for name in names:
    image = cv2.imread(name)
    cv2.imwrite(os.path.join("images", name), image)
    cv2.imwrite("images/flipped_" + name, cv2.flip(image, 1)){marker}
"""
READ_IMAGES = 'import cv2\n{} = np.array([cv2.imread(path) for path in glob.glob("{}/*")])\n'


def test_augmented_copies_in_a_directory_are_a_resampling(check_project):
    writer = IMAGES.format(before="", marker="  # expect: HO202")
    check_project(
        {"augment.py": writer, "train.py": LOAD + READ_IMAGES.format("X", "images") + SPLIT + FIT + SCORE}
    )


def test_augmenting_the_training_directory_is_no_leak(check_project):
    before = (
        'names, test_names = train_test_split(names)\nfor name in test_names:\n    shutil.copy(name, "test")'
    )
    reader = LOAD + READ_IMAGES.format("X_train", "images") + READ_IMAGES.format("X_test", "test")
    report = check_project({
        "augment.py": IMAGES.format(before=before, marker=""),
        "train.py": reader + "y_train = y_test = y\n" + FIT + SCORE,
    })  # fmt: skip
    assert list_statuses(report) == ["verified"]


@pytest.mark.parametrize("function", ["copy", "move"])
def test_files_that_are_copied_out_of_the_training_directory_stay_in_it(check_project, function):
    writer = f"""\
_, test_names = train_test_split(glob.glob("train/*"))
for name in test_names:
    shutil.{function}(name, "test")
"""
    reader = LOAD + READ_IMAGES.format("X_train", "train") + READ_IMAGES.format("X_test", "test")
    fit = FIT.rstrip() + "  # expect: HO201" * (function == "copy") + "\n"
    check_project({"split.py": writer, "train.py": reader + "y_train = y_test = y\n" + fit + SCORE})


def test_lines_that_a_random_test_sends_to_two_files_are_disjoint(check_project):
    writer = """\
train, test = open("train.txt", "w"), open("test.txt", "w")
for line in open("rows.txt"):
    (train if random.random() < 0.8 else test).write(line)
"""
    reader = 'X_train, X_test = np.loadtxt("train.txt"), np.loadtxt("test.txt")\n'
    reader += "y_train, y_test = X_train[:, 0], X_test[:, 0]\n"
    report = check_project({"split.py": writer, "train.py": reader + FIT + SCORE})
    assert (list_statuses(report), report["assumed_disjoint"]) == (["verified"], [])


def test_downloaded_rows_enter_the_project_with_their_file(check_project):
    download = 'import warehouse\nwarehouse.query("loans").to_csv("rows.csv")\n'
    report = check_project({"download.py": download, "train.py": LOAD + SPLIT + FIT + SCORE})
    assert list_statuses(report) == ["verified"]


@pytest.mark.parametrize("order", [("scaled", "plain"), ("plain", "scaled")])
def test_a_shell_script_says_which_writer_is_last(check_project, order):
    scale = SCALE if order[-1] == "scaled" else SCALE.partition("#")[0] + "\n"
    check_project({
        "scaled.py": LOAD + scale + SPLIT + SAVE,
        "plain.py": LOAD + SPLIT + SAVE,
        "train.py": RESTORE + FIT + SCORE,
        "run.sh": "".join(f"python {name}.py\n" for name in (*order, "train")),
    })  # fmt: skip


TRANSFORM = {
    "split.py": LOAD + SPLIT + 'np.save("raw_train", X_train)\nnp.save("raw_test", X_test)\n',
    "scale.py": "np.save(sys.argv[2], StandardScaler().fit_transform(np.load(sys.argv[1])))  # expect: HO104\n",
    "train.py": LOAD
    + 'X_train, X_test = np.load("a.npy"), np.load("b.npy")\ny_train = y_test = y\n'
    + FIT
    + SCORE,
    "run.sh": "python scale.py raw_train.npy a.npy\npython scale.py raw_test.npy b.npy\n",
}


@pytest.mark.parametrize("named", [".", "run.sh"])
def test_each_launch_of_a_script_is_a_stage(check_project, named):
    check_project(TRANSFORM, named)


def test_a_configuration_file_that_no_program_reads_reports_nothing(check_project, check):
    check_project(CHAIN | {"other.yaml": "key: value\n"})
    result = check("other.yaml")
    assert (result.status, result.found, result.problems, result.notices) == (0, [], {}, "")


def test_files_that_belong_together_come_from_one_writer(check_project):
    save = 'np.save("data/{0}_test", {0}_test)\n'
    report = check_project({
        "prepare.py": LOAD + SPLIT + save.format("X") + 'np.save("data/X_train", X_train)\n',
        "src/sketch.py": LOAD + SPLIT.replace("=0", "=1") + save.format("X"),
        "src/train.py": 'X_train, X_test = np.load("data/X_train.npy"), np.load("data/X_test.npy")\n'
        + "y_train, y_test = X_train[:, 0], X_test[:, 0]\n" + FIT + SCORE,
    })  # fmt: skip
    assert list_statuses(report) == ["verified"]


@pytest.mark.parametrize(("method", "status"), [("process", "unverified"), ("describe", "verified")])
def test_graphs_that_a_library_hook_prepares_are_not_an_input_file(check_project, method, status):
    report = check_project({
        "train.py": "import torch_geometric\n"
        f"class Graphs(torch_geometric.data.Dataset):\n    def {method}(self): ...\n"
        + 'X, y = Graphs("data"), np.load("y.npy")\n' + SPLIT + FIT + SCORE,
    })  # fmt: skip
    assert list_statuses(report) == [status]


def test_code_that_exec_reads_from_a_file_is_unverified(check_project):
    execute = 'exec(open("options.txt").read())\n'
    report = check_project(
        {"train.py": execute + LOAD + SPLIT + FIT + SCORE, "save.py": execute + LOAD + SPLIT + FIT}
    )
    assert list_statuses(report) == ["unverified", "verified"]


@pytest.mark.parametrize("writer", ["prepare.py", "tests/conftest.py"])
def test_a_test_fixture_is_no_stage(check_project, writer):
    scale = SCALE if writer == "prepare.py" else EXPECT.sub("", SCALE)
    check_project({writer: LOAD + scale + SPLIT + SAVE, "train.py": RESTORE + FIT + SCORE})
