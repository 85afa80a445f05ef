"""The release that wrote version 1 of every format, run from the repository's history."""

import io
import os
import subprocess
import sys
import tarfile
import tempfile
from functools import cache

from tests.helpers import ROOT, unavailable

COMMIT = "cb429a3"


@cache
def _source():
    archive = subprocess.run(["git", "-C", ROOT, "archive", COMMIT, "src"], capture_output=True, check=False)
    if archive.returncode:
        unavailable(f"the commit {COMMIT} is not in this clone")
    folder = tempfile.TemporaryDirectory(prefix="veilband-released-")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(folder.name, filter="data")
    return folder


def released_environment():
    """For a process that is to import that release in place of this one."""
    return os.environ | {"PYTHONPATH": f"{_source().name}/src"}


def released_python(code, *arguments):
    """What a program prints when it runs on that release."""
    command = [sys.executable, "-c", code, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, env=released_environment(), check=False)
    assert done.returncode == 0, done.stderr
    return done.stdout
