"""What the page is built from: pinned packages, checked by npm and pip against their hashes, and cached."""

import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from hashlib import sha256
from pathlib import Path

from platformdirs import user_cache_path

from veilband.errors import VeilbandError

PINS = Path(__file__).parent / "pins"

_PLATFORM = ("--platform", "pyemscripten_2026_0_wasm32", "--python-version", "3.14")
_ERROR_LINES = 12


def cached(name: str, source: bytes, make: Callable[[Path], object]) -> Path:
    """The file or folder that `make` writes at a given path. It is made once for each `source`."""
    path = user_cache_path("veilband", ensure_exists=True) / f"{name}-{sha256(source).hexdigest()[:32]}"
    if not path.exists():
        with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
            make(made := Path(scratch, name))
            if not path.exists():  # Another build may have come first.
                made.replace(path)
    return path


def node_modules() -> Path:
    def install(folder: Path) -> None:
        shutil.copytree(PINS, folder, ignore=shutil.ignore_patterns("node_modules"))
        run("npm", "ci", "--ignore-scripts", "--no-audit", "--no-fund", cwd=folder)

    return cached("npm", (PINS / "package-lock.json").read_bytes(), install) / "node_modules"


def wheels(requirements: Path = PINS / "wheels.txt") -> Path:
    """A folder with the wheels that a file of requirements names."""
    checked = ("--require-hashes", "--no-deps", "--only-binary", ":all:", "--requirement", requirements)
    return cached(
        "wheels",
        requirements.read_bytes(),
        lambda folder: run(sys.executable, "-m", "pip", "download", *checked, *_PLATFORM, "--dest", folder),
    )


def run(program: str, *arguments: str | Path, cwd: Path | None = None) -> bytes:
    """A tool's output."""
    if not (path := shutil.which(program)):
        raise VeilbandError(
            f"Building the page needs {program}, which is not on the PATH. Install Node.js 20 or later with "
            "npm, or build on another machine with `veilband page --output FOLDER` and copy the folder."
        )
    done = subprocess.run([path, *arguments], cwd=cwd, capture_output=True, check=False)
    if done.returncode:
        last_lines = done.stderr.decode(errors="replace").strip().splitlines()[-_ERROR_LINES:]
        raise VeilbandError(
            "The page was not built. Its first build needs npm, pip and their registries. "
            f"{Path(path).name} said:\n" + "\n".join(last_lines)
        )
    return done.stdout
