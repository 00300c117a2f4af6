"""JupyterLab, which finds the server through its entry point."""

import os
import sys

from check_support import HELPER, IMPORTS, LOAD, SCORE, build_notebook, write_files
from playwright.sync_api import expect


def test_a_leak_through_a_helper_is_underlined_in_its_cell(tmp_path, page, start_web_server):
    codes = [IMPORTS + "from helper import prepare\n" + LOAD, "X = prepare(X)", "%%time\n" + SCORE]
    cells = (
        {"cell_type": "code", "source": code, "metadata": {}, "outputs": [], "execution_count": None}
        for code in codes
    )
    notebook = build_notebook(
        *cells, kernelspec={"name": "python3", "display_name": "Python", "language": "python"}
    )
    write_files({"study.ipynb": notebook, "helper.py": HELPER}, tmp_path / "workspace")
    command = [
        sys.executable,
        "-m",
        "jupyterlab",
        "--no-browser",
        "--allow-root",
        "--ip=127.0.0.1",
        "--port=0",
    ]
    command += [
        "--IdentityProvider.token=test",
        "--LabApp.news_url=None",
        "--LabApp.extension_manager=readonly",
    ]
    command += ["--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate"]
    directories = dict.fromkeys(("JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "IPYTHONDIR"), str(tmp_path))
    url = start_web_server(command, cwd=tmp_path / "workspace", env=os.environ | directories)

    page.goto(f"{url}/lab/tree/study.ipynb?token=test")
    underlined = page.locator(".jp-Cell").nth(1).locator(".cm-lintRange")
    expect(underlined.first).to_be_visible()
    assert "".join(underlined.all_inner_texts()) == "prepare(X)"
    page.locator(".jp-Cell").nth(1).locator(".cm-content").click()
    page.keyboard.press("Home")
    page.keyboard.type("# ")
    expect(underlined).to_have_count(0)
