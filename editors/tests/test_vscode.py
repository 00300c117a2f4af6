"""The packaged extension in code-server, driven by Chromium."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from check_support import (
    CLEAN,
    IMPORTS,
    LEAK_LINE,
    LOAD,
    REPOSITORY,
    SCALE,
    SCORE,
    build_notebook,
    write_files,
)
from playwright.sync_api import expect

SETTINGS = {
    "workbench.startupEditor": "none",
    "files.autoSave": "off",
    "editor.quickSuggestions": {"other": "off"},
    "editor.autoClosingBrackets": "never",
    "extensions.autoCheckUpdates": False,
    "chat.disableAIFeatures": True,
}
# Microsoft's Python extension is not on a package registry. This stands in for the part of its API that is used.
PYTHON_EXTENSION = {
    "package.json": json.dumps(
        {
            "name": "python",
            "publisher": "ms-python",
            "version": "1.0.0",
            "engines": {"vscode": "^1.93.0"},
            "main": "main.js",
            "activationEvents": [],
            "contributes": {"commands": [{"command": "python.select", "title": "Select Test Interpreter"}]},
        }
    ),
    "main.js": """
        const vscode = require("vscode");
        exports.activate = () => {
          const changed = new vscode.EventEmitter();
          let path = "/missing/python";
          vscode.commands.registerCommand("python.select", () => changed.fire({ path: (path = INTERPRETER) }));
          const environments = {
            onDidChangeActiveEnvironmentPath: changed.event,
            getActiveEnvironmentPath: () => ({ path }),
            resolveEnvironment: async ({ path }) => ({ executable: { uri: vscode.Uri.file(path) } }),
          };
          return { environments };
        };
    """.replace("INTERPRETER", json.dumps(sys.executable)),
}


@pytest.fixture
def open_workspace(tmp_path, page, start_web_server):
    def open_files(files):
        extensions, workspace = tmp_path / "extensions", tmp_path / "workspace"
        write_files(files, workspace)
        write_files(PYTHON_EXTENSION, extensions / "ms-python.python-1.0.0")
        write_files(
            {"data/User/settings.json": json.dumps(SETTINGS), "config.yaml": "auth: none\n"}, tmp_path
        )
        executable = Path(shutil.which("code-server"))
        command = [executable, f"--config={tmp_path}/config.yaml"]
        command += [f"--user-data-dir={tmp_path}/data", f"--extensions-dir={extensions}"]
        # code-server needs the Node.js beside it. heldout is only in the environment that the test selects.
        directories = [path for path in os.get_exec_path() if not shutil.which("heldout", path=path)]
        environment = os.environ | {
            "PATH": os.pathsep.join([str(executable.parent), *directories]),
            "EXTENSIONS_GALLERY": "{}",
        }
        vsix = REPOSITORY / "editors/vscode/heldout.vsix"
        subprocess.run([*command, "--install-extension", vsix], check=True, env=environment)
        command += ["--bind-addr=127.0.0.1:0", "--disable-telemetry", "--disable-update-check"]
        url = start_web_server([*command, "--disable-workspace-trust"], env=environment)
        page.goto(f"{url}/?folder={workspace}")

    return open_files


def run_command(page, title):
    page.keyboard.press("F1")
    page.locator(".quick-input-widget input").fill(f">{title}")
    page.locator(".quick-input-list .monaco-list-row", has_text=title).first.click()


def open_file(page, name):
    page.locator(".explorer-folders-view .monaco-list-row", has_text=name).dblclick()


def find_line(page, text):
    return page.locator(".view-line", has_text=re.compile(re.escape(text).replace(r"\ ", r"\s"))).first


def put_cursor(page, line_text):
    find_line(page, line_text).click(position={"x": 3, "y": 5})
    page.keyboard.press("Home")


def apply_quick_fix(page, title):
    page.keyboard.press("Control+.")
    action = page.locator(".action-widget .monaco-list-row", has_text=title)
    expect(action).to_be_visible()
    action.hover(force=True)  # an overlay blocks the pointer until it moves
    action.click()


def test_a_script_and_a_notebook(page, open_workspace):
    notebook = build_notebook(
        {"cell_type": "markdown", "source": "# Title", "metadata": {}},
        IMPORTS + LOAD.rstrip(),
        SCALE.rstrip(),
        SCORE.rstrip(),
        language_info={"name": "python"},
    )
    # The server must not import the workspace's `json.py`.
    open_workspace({"train.py": CLEAN, "study.ipynb": notebook, "json.py": "raise SystemExit(1)"})
    open_file(page, "train.py")
    expect(page.locator(".notifications-toasts")).to_contain_text("heldout was not found")
    run_command(page, "Select Test Interpreter")
    run_command(page, "Focus Problems")
    problems = page.locator(".markers-panel")

    put_cursor(page, "X_train, X_test")
    page.keyboard.type(SCALE)
    expect(problems).to_contain_text(re.compile(rf"HO101.*Ln {LEAK_LINE}, Col 5"))
    expect(problems).to_contain_text("is set aside here")
    run_command(page, "Show or Focus Hover")
    expect(page.locator(".monaco-hover:visible")).to_contain_text("Holds the training rows of data.csv")
    page.keyboard.press("ArrowUp")
    apply_quick_fix(page, "fix HO101")
    expect(find_line(page, ".transform(X_test)")).to_be_visible()
    expect(problems).to_contain_text("No problems")

    open_file(page, "study.ipynb")
    expect(problems).to_contain_text(re.compile("study.ipynb.*HO101.*Ln 1, Col 5"))
    put_cursor(page, "X = StandardScaler")
    page.keyboard.type("# 😀\n")
    expect(problems).to_contain_text(re.compile("HO101.*Ln 2, Col 5"))
    run_command(page, "Show or Focus Hover")
    expect(page.locator(".monaco-hover:visible")).to_contain_text("Holds all rows of data.csv")
    apply_quick_fix(page, "ignore HO101")
    expect(find_line(page, "heldout: ignore[HO101]")).to_be_visible()
    expect(problems).to_contain_text("No problems")
