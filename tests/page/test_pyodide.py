"""The exact-privacy tests and every export case, on the very runtime that the page ships."""

import os
import re
import subprocess
from pathlib import Path

from tests.browsers import program
from tests.helpers import ROOT
from tests.page.in_pyodide import cipher_digest
from veilband.page.downloads import wheels

HERE = Path(__file__).parent


def test_privacy_exports_and_ciphers_are_the_same_under_pyodide(site):
    tools = wheels(HERE / "wheels.txt")
    command = [program("node"), HERE / "run_python.mjs", site, HERE / "in_pyodide.py", ROOT, tools, wheels()]
    done = subprocess.run(
        command, capture_output=True, text=True, check=False, env=os.environ | {"TZ": "Europe/Oslo"}
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert done.stdout.startswith(f"emscripten {cipher_digest()} 3600 7200\n")
    assert re.search(r"^\d{3,} passed in", done.stdout, re.MULTILINE), done.stdout
