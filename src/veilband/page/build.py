"""Building the static site. The same release gives the same bytes on any machine.

index.html holds every other file's hash, and the browser checks them. So its own hash stands for all.
"""

import gzip
import json
import shutil
import tempfile
import zipfile
from base64 import b64encode
from collections.abc import Callable, Iterator
from hashlib import sha256
from importlib.metadata import version
from pathlib import Path
from string import Template
from typing import NamedTuple

from veilband.errors import VeilbandError
from veilband.page.downloads import PINS, cached, node_modules, run, wheels
from veilband.progress import Progress, unwatched

_HERE = Path(__file__).parent
_PACKAGE = _HERE.parent
_WEB = _HERE / "web"
_TOOLS = _HERE / "tools.mjs"
_INDEX = "index.html"
_OWN_NAMES = {_INDEX, f"{_INDEX}.br", f"{_INDEX}.gz", "static"}
_MARK = b'<meta name="generator" content="Veilband"'

Files = Iterator[tuple[str, bytes]]


class Site(NamedTuple):
    sha256: str
    brotli_bytes: int


def build(folder: Path, progress: Progress = unwatched) -> Site:
    """Write the site. An earlier build in that folder is replaced, once the new one is whole."""
    folder = folder.resolve()
    _check_replaceable(folder)
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent, prefix=".page-") as scratch:
        site, parts = Path(scratch, "new"), dict[str, dict[str, object]]()
        for name, make in (makers := _makers()).items():
            progress(len(parts), len(makers))
            content = make()
            digest = sha256(content).digest()
            url = f"static/{digest.hex()[:16]}/{name}"
            _write(site / url, content)
            parts[name] = {"url": url, "hash": f"sha256-{b64encode(digest).decode()}", "size": len(content)}
        _write(site / _INDEX, index := _index(parts))
        if folder.exists():
            folder.rename(Path(scratch, "old"))
        site.rename(folder)
    return Site(sha256(index).hexdigest(), sum(path.stat().st_size for path in folder.rglob("*.br")))


def _check_replaceable(folder: Path) -> None:
    names = {path.name for path in folder.iterdir()} if folder.exists() else set()
    if names and not (_INDEX in names and names <= _OWN_NAMES and _MARK in (folder / _INDEX).read_bytes()):
        raise VeilbandError(
            f"{folder} holds other files, and was left as it is. Choose a new or empty folder."
        )


def _makers() -> dict[str, Callable[[], bytes]]:
    pyodide = node_modules() / "pyodide"
    return {
        "page.css": lambda: _bundle("page.css"),
        "page.js": lambda: _bundle("page.js"),
        "worker.js": lambda: _bundle("worker.js"),
        "python.wasm": (pyodide / "pyodide.asm.wasm").read_bytes,
        "stdlib.zip": lambda: _precompiled(_members(pyodide / "python_stdlib.zip"), optimize=2),
        "packages.zip": lambda: _precompiled(_members(*sorted(wheels().iterdir())), optimize=2),
        # Not optimised, so that its assertions stay.
        "veilband.zip": lambda: _precompiled(_own_source(), optimize=0),
    }


def _bundle(entry: str) -> bytes:
    options = ("--bundle", "--format=esm", "--minify-whitespace", "--external:node:*", "--external:ws")
    esbuild = node_modules() / "esbuild/bin/esbuild"
    # Beside the pinned packages, so that no package.json or node_modules above this install has a say.
    with tempfile.TemporaryDirectory(dir=node_modules().parent) as scratch:
        web = shutil.copytree(_WEB, Path(scratch, "web"))
        return run("node", esbuild, web / entry, *options, "--tsconfig-raw={}")


def _members(*archives: Path) -> Files:
    for path in archives:
        with zipfile.ZipFile(path) as archive:
            yield from ((name, archive.read(name)) for name in archive.namelist())


def _own_source() -> Files:
    for path in sorted(_PACKAGE.rglob("*.py")):
        yield path.relative_to(_PACKAGE.parent).as_posix(), path.read_bytes()
    yield "veilband.dist-info/METADATA", f"Name: veilband\nVersion: {version('veilband')}\n".encode()


def _precompiled(files: Files, optimize: int) -> bytes:
    with tempfile.TemporaryDirectory() as scratch:
        with zipfile.ZipFile(source := Path(scratch, "source.zip"), "w") as archive:
            for name, content in files:
                archive.writestr(zipfile.ZipInfo(name), content)
        pyodide = (node_modules() / "pyodide/pyodide.mjs").as_uri()
        inputs = (source, PINS / "package-lock.json", _HERE / "precompile.py")
        return cached(
            "compiled",
            b"".join(map(Path.read_bytes, inputs)),
            lambda target: run("node", _TOOLS, "precompile", source, target, pyodide, str(optimize)),
        ).read_bytes()


def _index(parts: dict[str, dict[str, object]]) -> bytes:
    style, script = parts.pop("page.css"), parts.pop("page.js")
    page = Template((_WEB / _INDEX).read_text(encoding="utf-8")).substitute(
        style=style["url"],
        style_hash=style["hash"],
        script=script["url"],
        script_hash=script["hash"],
        parts=json.dumps(parts),
    )
    return page.encode()


def _write(path: Path, content: bytes) -> None:
    """A file, with its brotli and gzip forms beside it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
    brotli = cached("brotli", content, lambda target: run("node", _TOOLS, "brotli", path, target))
    shutil.copyfile(brotli, f"{path}.br")
    Path(f"{path}.gz").write_bytes(gzip.compress(content, compresslevel=6, mtime=0))
