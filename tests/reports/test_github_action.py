import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

ROOT = Path(__file__).parents[2]
ACTION = yaml.safe_load((ROOT / "action.yml").read_text())


@pytest.mark.skipif(not shutil.which("actionlint"), reason="needs actionlint")
def test_actionlint_accepts_the_action_and_the_documented_workflows(tmp_path):
    subprocess.run(["git", "init", "-q"], cwd=tmp_path, check=True)
    shutil.copy(ROOT / "action.yml", tmp_path)
    (workflows := tmp_path / ".github/workflows").mkdir(parents=True)
    documented = re.findall(r"```yaml\n(name: .*?)```", (ROOT / "docs/ci.md").read_text(), re.DOTALL)
    assert len(documented) == 2
    for number, text in enumerate(documented):
        (workflows / f"{number}.yml").write_text(text.replace("OWNER/heldout@main", "./"))
    # actionlint reads an action's inputs but not its steps, so those are given to it as a job's.
    inputs = {name: {**about, "type": "string"} for name, about in ACTION["inputs"].items()}
    job = {"runs-on": "ubuntu-latest", "steps": ACTION["runs"]["steps"]}
    (workflows / "steps.yml").write_text(
        yaml.safe_dump({"on": {"workflow_call": {"inputs": inputs}}, "jobs": {"check": job}})
    )
    result = subprocess.run(["actionlint"], cwd=tmp_path, capture_output=True, text=True)
    assert (result.returncode, result.stdout) == (0, "")


@pytest.mark.parametrize(("args", "status"), [("", 1), ("--exit-zero --select HO1", 0)])
def test_the_check_step(args, status, tmp_path):
    (tmp_path / "heldout").mkdir()
    (tmp_path / "heldout/bin").symlink_to(Path(sys.executable).parent)
    (project := tmp_path / "project").mkdir()
    shutil.copy(ROOT / "rules/HO101/leaky.py", project / "my model.py")
    shutil.copy(ROOT / "rules/HO101/clean.py", project / "clean.py")
    environment = os.environ | {
        "PATHS": "my model.py\nclean.py\n",
        "ARGS": args,
        "SARIF_FILE": "out.sarif",
        "RUNNER_TEMP": str(tmp_path),
        "GITHUB_STEP_SUMMARY": str(tmp_path / "summary.md"),
    }
    command = ["bash", "-eo", "pipefail", "-c", ACTION["runs"]["steps"][-1]["run"]]
    result = subprocess.run(command, cwd=project, env=environment, capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (status, "")
    assert result.stdout.startswith("::warning title=heldout HO101 (fit-before-split),file=my model.py,")
    assert "Checked 2 files" in (tmp_path / "summary.md").read_text()
    assert len(json.loads((project / "out.sarif").read_text())["runs"][0]["results"]) == 1
