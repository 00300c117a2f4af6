"""Generated inputs for measuring growth. Each function writes `size` units into a directory."""

import json
from pathlib import Path

IMPORTS = """\
import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import StandardScaler
"""
LOAD = 'X = pd.read_csv("data.csv")\ny = X.pop("label")\n'
SCORE = """\
X_train, X_test, y_train, y_test = train_test_split(X, y, random_state=0)
model = LogisticRegression().fit(X_train, y_train)
print(model.score(X_test, y_test))
"""
LEAK = LOAD + "X = StandardScaler().fit_transform(X)\n" + SCORE


def experiments(lines: int) -> list[str]:
    steps = (LEAK.replace("data.csv", f"data{number}.csv") for number in range(lines // LEAK.count("\n") + 1))
    return "".join(steps).splitlines(keepends=True)[:lines]


def write_notebook(directory: Path, cells: list[str], output: str = "") -> None:
    outputs = [{"output_type": "display_data", "metadata": {}, "data": {"image/png": output}}] * bool(output)
    listed = [{"cell_type": "code", "metadata": {}, "outputs": outputs, "source": cell} for cell in cells]
    document = {"cells": listed, "metadata": {}, "nbformat": 4, "nbformat_minor": 4}
    # Streamed, because a child's peak memory starts at its parent's.
    with (directory / "notebook.ipynb").open("w") as file:
        json.dump(document, file, indent=1)


def script_lines(directory: Path, size: int) -> None:
    (directory / "script.py").write_text(IMPORTS + "".join(experiments(size)))


def derived_columns(directory: Path, size: int) -> None:
    columns = (f'X["c{n + 1}"] = X["c{n}"].fillna(X["c{n}"].mean())\n' for n in range(size))
    (directory / "script.py").write_text(IMPORTS + LOAD + "".join(columns) + SCORE)


def notebook_cells(directory: Path, size: int) -> None:
    write_notebook(directory, [IMPORTS, *(f"%%time\n{line}" for line in experiments(size))])


def megabytes_of_outputs(directory: Path, size: int) -> None:
    write_notebook(directory, [IMPORTS + LEAK, *["print(1)"] * (size - 1)], "iVBO" * 250_000)


def package_modules(directory: Path, size: int) -> None:
    package = directory / "package"
    package.mkdir()
    (package / "__init__.py").touch()
    (package / "m0.py").write_text(
        f"{IMPORTS}def prepare(X):\n    return StandardScaler().fit_transform(X)\n"
    )
    for number in range(1, size):
        body = "".join(f"    {line}\n" for line in f"{LOAD}X = prepare(X)\n{SCORE}".splitlines())
        (package / f"m{number}.py").write_text(
            f"{IMPORTS}from . import m{number // 2} as base\n"
            f"def prepare(X):\n    return base.prepare(X)\ndef main():\n{body}"
        )


def chained_calls(directory: Path, size: int) -> None:
    chain = "".join(
        f"def f{n}(X):\n    return f{n + 1}(X) if X.ndim else f{n + 1}(X + 1)\n" for n in range(size)
    )
    last = f"def f{size}(X):\n    return f0(X)\n"
    (directory / "script.py").write_text(f"{IMPORTS}{chain}{last}{LOAD}X = f0(X)\n{SCORE}")


def write_stages(directory: Path, size: int) -> None:
    """A chain of scripts, each of which reads what the previous one wrote. Every fifth also scores."""
    for number in range(size):
        read = f'X = pd.read_csv("table{number}.csv")\nX["c{number}"] = X["a"] * 2\n'
        score = f'y = X.pop("label")\n{SCORE}' * (number % 5 == 4)
        (directory / f"stage{number}.py").write_text(
            f'{IMPORTS}{read}X.to_csv("table{number + 1}.csv")\n{score}'
        )


def write_configuration_files(directory: Path, size: int) -> None:
    """One script, which a shell script starts with each file."""
    (directory / "configs").mkdir()
    for number in range(size):
        settings = "".join(f"key{index}: {index + number}\n" for index in range(30))
        (directory / f"configs/run{number}.yaml").write_text(f"scale: {bool(number % 2)}\n{settings}")
    commands = (f"python script.py --config configs/run{number}.yaml\n" for number in range(size))
    (directory / "run.sh").write_text("".join(commands))
    (directory / "script.py").write_text(
        f"{IMPORTS}import argparse, yaml\n"
        'parser = argparse.ArgumentParser()\nparser.add_argument("--config")\n'
        f"config = yaml.safe_load(open(parser.parse_args().config))\n{LOAD}"
        f'if config["scale"]:\n    X = StandardScaler().fit_transform(X)\n{SCORE}'
    )


def write_branches(directory: Path, size: int) -> None:
    """Tests of options in sequence, each of which changes the features."""
    branches = (
        f'if os.environ.get("OPTION{number}"):\n    X = X.assign(c{number}=X["a"] + {number})\n'
        f'else:\n    X = X.drop(columns="d{number}")\n'
        for number in range(size)
    )
    (directory / "script.py").write_text(f"import os\n{IMPORTS}{LOAD}{''.join(branches)}{SCORE}")


def write_epochs(directory: Path, size: int) -> None:
    """A loop over a constant number of epochs, which keeps the best score."""
    (directory / "script.py").write_text(
        f"{IMPORTS}{LOAD}{SCORE}best = 0\nfor epoch in range({size}):\n"
        "    model.partial_fit(X_train, y_train)\n    best = max(best, model.score(X_test, y_test))\nprint(best)\n"
    )


# Each input with ten times its usual size.
GROWTH = {
    script_lines: 5000,
    derived_columns: 5000,
    notebook_cells: 1000,
    megabytes_of_outputs: 50,
    package_modules: 500,
    chained_calls: 1000,
    write_stages: 100,
    write_configuration_files: 1000,
    write_branches: 500,
    write_epochs: 1000,
}
