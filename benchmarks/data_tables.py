"""Split real tables at random, plant leaks in them, and print what `heldout.audit_data` finds, as a Markdown table.

Each argument is FILE.csv:LABEL, or FILE.csv for a file without a header whose last column is the label.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd

import heldout

LEAKS = ("exact", "noise 1%", "noise 1%, rounded back", "noise 5%", "one cell changed")


def read_table(argument: str) -> tuple[pd.DataFrame, str]:
    path, _, label = argument.partition(":")
    table = pd.read_csv(path, header=0 if label else None, na_values="?").rename(columns=str)
    return table, label or table.columns[-1]


def alter_rows(
    rows: pd.DataFrame, train: pd.DataFrame, label: str, leak: str, rng: np.random.Generator
) -> pd.DataFrame:
    rows, features = rows.copy(), train.drop(columns=label)
    if leak == "one cell changed":
        for row, column in enumerate(rng.choice(features.columns, len(rows))):
            rows.loc[row, column] = rng.choice(train[column].to_numpy())
    elif leak != "exact":
        for column, cells in features.select_dtypes("number").items():
            if cells.nunique() > 20:
                rows[column] += rng.normal(0, (0.05 if "5%" in leak else 0.01) * cells.std(), len(rows))
                if "rounded" in leak:
                    values = cells.dropna()
                    rows[column] = rows[column].round(
                        next((n for n in range(9) if values.round(n).equals(values)), 15)
                    )
    return rows


def measure_table(table: pd.DataFrame, label: str, seed: int) -> tuple[set[str], list[float], str]:
    """Return the warnings on the plain split, the recall of each leak, and the level of a planted proxy."""
    rng = np.random.default_rng(seed)
    table = table.sample(frac=1, random_state=seed, ignore_index=True)
    cut = len(table) * 4 // 5
    train, test = table[:cut], table[cut:]
    codes = {finding.code for finding in heldout.audit_data(train, test, label_column=label).findings}
    count, recalls = max(10, len(test) // 20), []
    for leak in LEAKS:
        copies = alter_rows(
            train.sample(count, random_state=seed, ignore_index=True), train, label, leak, rng
        )
        audit = heldout.audit_data(train, pd.concat([copies, test]), label_column=label)
        recalls.append(len({match.test_row for match in audit.matches} & set(range(count))) / count)
    values = table[label] if table[label].dtype.kind in "if" else pd.Series(pd.factorize(table[label])[0])
    table = table.assign(planted=3 * values + rng.normal(0, 0.1 * values.std(), len(table)))
    findings = heldout.audit_data(table[:cut], table[cut:], label_column=label, min_level="note").findings
    levels = [
        finding.level for finding in findings if finding.code == "HO408" and "planted" in finding.columns
    ]
    return codes, recalls, levels[0] if levels else "missed"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="+")
    parser.add_argument("--seeds", nargs="+", type=int, default=[10, 11, 12])
    args = parser.parse_args()
    print(f"| table | rows | repeated | plain split | {' | '.join(LEAKS)} | proxy |\n" + "|---" * 10 + "|")
    for argument in args.tables:
        table, label = read_table(argument)
        codes, recalls, levels = zip(*(measure_table(table, label, seed) for seed in args.seeds), strict=True)
        cells = [
            Path(argument.partition(":")[0]).stem,
            f"{len(table):,}",
            f"{table.drop(columns=label).duplicated().mean():.1%}",
        ]
        cells += [
            ", ".join(sorted(set().union(*codes))) or "no warning",
            *(f"{recall:.2f}" for recall in np.mean(recalls, axis=0)),
        ]
        print(f"| {' | '.join(cells)} | {' or '.join(sorted(set(levels)))} |", flush=True)


if __name__ == "__main__":
    main()
