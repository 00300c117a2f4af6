import re
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.usefixtures("audit_environment")

TUTORIAL = (Path(__file__).parents[2] / "docs/tutorial.md").read_text()


@pytest.mark.slow
def test_every_command_prints_what_the_tutorial_shows():
    Path("train.py").write_text(re.search(r"```python\n(.*?)```", TUTORIAL, re.DOTALL)[1])
    steps = re.findall(r"^\$ heldout ([^\n]*)\n(.*?)(?=^\$ |^```)", TUTORIAL, re.DOTALL | re.MULTILINE)
    assert len(steps) == 6
    for words, shown in steps:
        command = sys.executable, "-u", "-m", "heldout", *words.split()
        printed = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True).stdout
        assert [line.rstrip() for line in printed.splitlines()] == [
            line.rstrip() for line in shown.splitlines()
        ]
