"""Time whole commands."""

import os
import statistics
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

Command = Sequence[str | Path]


class Timing(NamedTuple):
    wall: float
    cpu: float  # without the workers of a fork server, which nothing waits for
    megabytes: float  # the peak of the largest process

    def __str__(self) -> str:
        return f"{self.wall:.3f} s ({self.cpu:.3f} s CPU, {self.megabytes:.0f} MB)"


def once(command: Command, directory: Path) -> Timing:
    start = time.perf_counter()
    process = subprocess.Popen(command, cwd=directory, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    wall = time.perf_counter() - start
    process.returncode = os.waitstatus_to_exitcode(status)
    is_linter = "python" not in Path(command[0]).name
    if process.returncode not in (0, int(is_linter)):
        raise SystemExit(f"exit status {process.returncode} from {' '.join(map(str, command))}")
    return Timing(
        wall, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)
    )


def compare(commands: Mapping[str, Command], directory: Path, runs: int) -> dict[str, Timing]:
    """Medians. The commands take turns, so that a busy moment slows them all."""
    rounds = [[once(command, directory) for command in commands.values()] for _ in range(runs)]
    return {
        name: Timing(*map(statistics.median, zip(*timings, strict=True)))
        for name, timings in zip(commands, zip(*rounds, strict=True), strict=True)
    }
