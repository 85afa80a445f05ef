"""Runs the examples of each page in order, in one empty folder, and follows its links.

A `sh` block runs in one bash and a `python` block in one Python. A `toml` block that begins `# NAME.toml` is
saved under that name. `console` and `text` blocks need something that a test does not have.
"""

import os
import re
import shutil
import signal
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import pytest

from tests.helpers import ROOT, unavailable

PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"^```(sh|python|toml)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
SERVE = re.compile(r"^(.*veilband serve (\S+).* &)(?: +#.*)?\n", re.MULTILINE)

# Each reads the name of a script, runs it, and answers with a line on a descriptor of its own.
SHELL = """
set -eo pipefail
trap 'kill $(jobs -p) 2>/dev/null || true; wait' EXIT
while read -r script; do source "$script" </dev/null; echo >&"$0"; done
"""
PYTHON = """
import os, sys
names = {"__name__": "__main__"}
for script in sys.stdin:
    with open(script.strip(), encoding="utf-8") as file:
        exec(compile(file.read(), "example", "exec"), names)
    os.write(int(sys.argv[1]), b"\\n")
"""


@contextmanager
def interpreter(command, folder, log):
    answers, answering = os.pipe()
    os.set_blocking(answers, False)
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    process = subprocess.Popen(
        [*command, str(answering)],
        cwd=folder,
        env=os.environ | {"PATH": path, "XDG_DATA_HOME": str(folder.parent / "data"), "BROWSER": "true"},
        stdin=subprocess.PIPE,
        stdout=log,
        stderr=log,
        pass_fds=[answering],
        start_new_session=True,
    )

    def answered():
        with suppress(BlockingIOError):
            return os.read(answers, 1)
        assert process.poll() is None, Path(log.name).read_text()
        return b""

    def execute(code):
        script = folder.parent / "script"
        script.write_text(code, encoding="utf-8")
        os.write(process.stdin.fileno(), f"{script}\n".encode())
        wait_for(answered, log)

    try:
        yield execute
    finally:
        # The shell stops its services and waits for them, so that the next page finds their ports free.
        process.stdin.close()
        try:
            process.wait(60)
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, signal.SIGKILL)
        os.close(answers)
        os.close(answering)


def wait_for(condition, log):
    deadline = time.monotonic() + 180
    while not condition():
        assert time.monotonic() < deadline, Path(log.name).read_text()
        time.sleep(0.02)


def run_shell(execute, code, log):
    def started():
        return Path(log.name).read_text().count('"event": "started"')

    *parts, rest = SERVE.split(code)
    for before, serve, served in zip(parts[::3], parts[1::3], parts[2::3], strict=True):
        execute(before)
        expected = started() + (1 if served.endswith(("authority", "collector")) else 2)
        execute(serve)
        wait_for(lambda expected=expected: started() >= expected, log)
    execute(rest)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if BLOCK.search(page.read_text())], ids=lambda page: page.name
)
def test_the_examples_run(page, tmp_path):
    if "\nsqlite3 " in page.read_text() and not shutil.which("sqlite3"):
        unavailable("the sqlite3 command is not installed")
    (folder := tmp_path / "work").mkdir()
    with ExitStack() as stack:
        log = stack.enter_context((tmp_path / "log").open("a"))
        shell = stack.enter_context(interpreter(["bash", "-c", SHELL], folder, log))
        python = stack.enter_context(interpreter([sys.executable, "-c", PYTHON], folder, log))
        for language, code in BLOCK.findall(page.read_text()):
            if language == "sh":
                run_shell(shell, code, log)
            elif language == "python":
                python(code)
            elif named := re.match(r"# ([\w-]+\.toml)\n", code):
                (folder / named[1]).write_text(code, encoding="utf-8")
    assert "Traceback" not in (tmp_path / "log").read_text()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_and_named_tests_exist(page):
    text = page.read_text()
    for target in re.findall(r"\]\((?!https?:|#)([^)#]+)", text):
        assert (page.parent / target).exists(), target
    for file, name in re.findall(r"`(tests/[\w/]+\.py)(?:::(\w+))?`", text):
        assert f"def {name}" in (ROOT / file).read_text(), f"{file}::{name}"
