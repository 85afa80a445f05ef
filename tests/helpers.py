"""What tests of every part share."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from veilband import Study

ROOT = Path(__file__).parent.parent
SHARED = ROOT.parent / "shared"
VEILBAND = [sys.executable, "-m", "veilband"]


def unavailable(reason):
    """Skip on a machine that lacks something. CI has everything, so there it is a failure."""
    if os.environ.get("CI"):
        pytest.fail(reason)
    pytest.skip(reason)


def shared(name):
    """A real data set or study, read in place from the folder beside the checkout."""
    if not (SHARED / name).exists():
        unavailable(f"../shared/{name} is absent")
    return SHARED / name


def run(*arguments, status=0, **options):
    """Run the command as a user would, and check how it ends."""
    done = subprocess.run(
        [*VEILBAND, *map(str, arguments)], capture_output=True, text=True, timeout=300, check=False, **options
    )
    assert "Traceback" not in done.stderr, done.stderr
    assert done.returncode == status, done.stderr
    return done


def make_study(sizes=(4, 2), **keys):
    """A study whose attributes a0, a1, ... have the categories 0, 1, ..."""
    attributes = [
        {"name": f"a{position}", "categories": list(range(size)), "required": True}
        for position, size in enumerate(sizes)
    ]
    return Study.from_document({"name": "test", "epsilon": 2.0, "attributes": attributes} | keys)
