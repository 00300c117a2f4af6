"""heldout as a process: workers, faults, terminals, pipes and signals."""

import json
import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import pytest
from check_support import CLEAN, LEAKY, run_command, write_files

pytestmark = pytest.mark.usefixtures("project")

CHECK = [sys.executable, "-m", "heldout", "check"]
MANY = {f"f{number:02}.py": LEAKY if number % 2 else CLEAN for number in range(40)}
posix = pytest.mark.skipif(os.name != "posix", reason="needs signals and terminals")
two_cores = pytest.mark.skipif(
    not hasattr(os, "sched_getaffinity") or len(os.sched_getaffinity(0)) < 2, reason="needs workers"
)


def install_plugin(body):
    """The environment of an installed plugin whose rule runs `body` for each file."""
    write_files({
        ".venv/own-1.dist-info/METADATA": "Name: own\nVersion: 1\n",
        ".venv/own-1.dist-info/entry_points.txt": "[heldout]\nown = own\n",
        ".venv/own.py": f"""
import os, time
from heldout.plugins import hookimpl
from heldout.rules import Breach, Rule

def check(protocol):
    at = protocol.trace.evaluations[0].at
    {body}
    return []

@hookimpl
def heldout_rules():
    return [Rule("OW1", "own", "error", "", check)]
""",
    })  # fmt: skip
    return {**os.environ, "PYTHONPATH": str(Path(".venv").absolute()), "PYTHONDONTWRITEBYTECODE": "1"}


def read_report(done):
    return json.loads(done.stdout)


def test_workers_find_the_same_as_one_process(check):
    write_files(MANY)
    together = read_report(run_command("check", "--no-cache", "--output-format", "json"))["findings"]
    assert len(together) == 20
    assert together == [found for name in MANY for found in check(name).report["findings"]]


@two_cores
def test_workers_that_are_not_forked_start_after_cached_results_were_loaded():
    write_files({"plain.py": "import os\n"})
    assert run_command("check").returncode == 0
    write_files(MANY)
    program = (
        "import threading, time; from heldout.cli import main;"
        "threading.Thread(target=time.sleep, args=[60], daemon=True).start();"
        "main(['check', '--output-format', 'json'])"
    )
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.stderr == "" and len(read_report(done)["findings"]) == 20


@two_cores
def test_workers_start_for_few_files_once_these_prove_slow():
    write_files(dict.fromkeys(["a.py", "b.py", "c.py"], CLEAN))
    env = install_plugin(
        "time.sleep(0.6 * at.path.endswith('a.py')); yield Breach(at, str(os.getpid()), '', '', '')"
    )
    first, *others = read_report(run_command("check", "--output-format", "json", env=env))["findings"]
    assert len(others) == 2 and first["message"] not in {finding["message"] for finding in others}


@pytest.mark.parametrize("fault", ["1 / 0", pytest.param("os._exit(1)", marks=two_cores)])
def test_a_crash_in_one_file_keeps_the_other_results(fault):
    write_files(MANY)
    env = install_plugin(f"if at.path.endswith('f10.py'): {fault}")
    done = run_command("check", "--output-format", "json", "--exit-zero", env=env)
    (problem,) = read_report(done)["problems"]
    assert (done.returncode, problem["path"], len(read_report(done)["findings"])) == (2, "f10.py", 20)
    assert "internal error" in problem["message"] and "Traceback" not in done.stderr


def test_a_changed_plugin_is_not_answered_from_the_cache():
    write_files({"a.py": CLEAN})
    assert run_command("check", env=install_plugin("pass")).returncode == 0
    assert "OW1" in run_command("check", env=install_plugin("yield Breach(at, 'm', 'l', 'w', 'r')")).stdout


def test_a_plugin_that_does_not_load_is_named():
    done = run_command("check", env=install_plugin("("))
    assert done.returncode == 2 and "plugin 'own'" in done.stderr and "Traceback" not in done.stderr


def test_check_imports_nothing_heavy_and_runs_nothing():
    write_files({"a.py": LEAKY + "open('ran', 'w')\n"})
    done = run_command("check", "--no-cache", "a.py", python=["-X", "importtime"])
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert done.returncode == 1 and "heldout.static" in imported
    assert imported.isdisjoint(
        {"numpy", "pandas", "sklearn", "libcst", "jinja2", "tqdm", "pathspec", "wrapt"}
    )
    assert not Path("ran").exists()


def test_a_terminal_that_is_not_utf8():
    write_files({"模型.py": LEAKY})
    done = run_command("check", env={"PYTHONIOENCODING": "ascii"})
    assert (done.returncode, done.stderr) == (1, "") and "\\u6a21\\u578b.py" in done.stdout


def test_colour():
    write_files({"a.py": LEAKY})
    assert "\x1b[" in run_command("check", env={"FORCE_COLOR": "1", "NO_COLOR": ""}).stdout
    assert "\x1b[" not in run_command("check", env={"FORCE_COLOR": "1", "NO_COLOR": "1"}).stdout


@posix
def test_a_closed_pipe():
    write_files({"a.py": LEAKY})
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run(CHECK, stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (done.returncode, done.stderr) == (141, b"")


@posix
def test_ctrl_c():
    write_files(MANY)
    process = subprocess.Popen(
        CHECK,
        env=install_plugin("open('started', 'w').close(); time.sleep(60)"),
        stderr=subprocess.PIPE,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a background job ignores it
    )
    while not Path("started").exists() and process.poll() is None:
        time.sleep(0.05)
    time.sleep(0.2)
    os.killpg(process.pid, signal.SIGINT)
    assert (process.communicate(timeout=30)[1], process.returncode) == (b"heldout: interrupted\n", 130)


@posix
def test_a_long_check_shows_progress_only_in_a_terminal():
    import termios

    write_files(dict.fromkeys(["a.py", "b.py"], CLEAN))
    env = install_plugin("time.sleep(1.1 * at.path.endswith('a.py'))")
    screen, terminal = os.openpty()
    termios.tcsetwinsize(terminal, (24, 80))
    subprocess.run([*CHECK, "--no-cache"], env=env, stdout=subprocess.DEVNULL, stderr=terminal, check=True)
    os.set_blocking(screen, False)
    shown = b""
    with suppress(BlockingIOError):
        shown = os.read(screen, 4096)
    os.close(terminal)
    os.close(screen)
    assert b"Checking" in shown
    assert run_command("check", "--no-cache", env=env).stderr == ""


def test_version_and_unknown_commands():
    assert run_command("--version").stdout.startswith("heldout 0.")
    done = run_command("chek")
    assert done.returncode == 2 and "chek" in done.stderr
