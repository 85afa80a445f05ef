"""`veilband page`, and the site that it writes."""

import base64
import gzip
import os
import re
import shutil
from hashlib import sha256

import pytest

from tests.deployment import deployed
from tests.helpers import ROOT, run
from veilband import VeilbandError
from veilband.page.downloads import PINS, wheels


def files_in(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_the_printed_hash_covers_every_file_and_the_whole_is_under_8_mb(site, tmp_path):
    with deployed(tmp_path, started=False):
        done = run("page", tmp_path)
    assert "/join/" in done.stderr
    assert files_in(tmp_path / "authority/page") == files_in(site)
    index = (site / "index.html").read_bytes()
    assert done.stdout == f"{sha256(index).hexdigest()}\n"
    for path in site.glob("static/*/*.gz"):
        content = path.with_suffix("").read_bytes()
        assert gzip.decompress(path.read_bytes()) == content
        assert base64.b64encode(sha256(content).digest()) in index
    assert sum(path.stat().st_size for path in site.rglob("*.br")) <= 8_000_000


def test_another_copy_compiles_the_same_site_over_an_earlier_build(site, tmp_path):
    """It has other paths and dates, no compiled part to start from, and another project's packages above."""
    (tmp_path / "package.json").write_text('{"type": "commonjs"}')
    (stray := tmp_path / "node_modules/pyodide").mkdir(parents=True)
    (stray / "index.js").write_text("not the pinned one")
    shutil.copytree(ROOT / "src/veilband", tmp_path / "src/veilband", copy_function=shutil.copyfile)
    (cache := tmp_path / "cache/veilband").mkdir(parents=True)
    for kept in wheels().parent.iterdir():
        if not kept.name.startswith("compiled"):
            (cache / kept.name).symlink_to(kept)
    shutil.copytree(site, output := tmp_path / "site")
    (output / "static/old.js").write_text("from an earlier release")
    elsewhere = {"PYTHONPATH": str(tmp_path / "src"), "XDG_CACHE_HOME": str(cache.parent), "TZ": "Asia/Tokyo"}
    run("page", "--output", output, env=os.environ | elsewhere)
    assert files_in(output) == files_in(site)


def test_a_folder_with_other_files_is_left_alone(tmp_path):
    (tmp_path / "index.html").write_text("the department's home page")
    assert "left as it is" in run("page", "--output", tmp_path, status=1).stderr
    assert [path.name for path in tmp_path.iterdir()] == ["index.html"]


def test_without_node_it_says_what_it_needs(tmp_path):
    bare = os.environ | {"PATH": "", "XDG_CACHE_HOME": str(tmp_path / "cache")}
    assert "Install Node.js" in run("page", "--output", tmp_path / "site", env=bare, status=1).stderr
    assert not (tmp_path / "site").exists()


def test_it_takes_a_deployment_or_an_output(tmp_path):
    run("page", status=2)
    assert "holds no authority" in run("page", tmp_path, status=1).stderr


def test_a_package_with_another_hash_is_refused(tmp_path, monkeypatch):
    monkeypatch.setenv("PIP_FIND_LINKS", str(wheels()))
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    [pin] = re.findall(r"webencodings==\S+", (PINS / "wheels.txt").read_text())
    (requirements := tmp_path / "wheels.txt").write_text(f"{pin} --hash=sha256:{'0' * 64}\n")
    with pytest.raises(VeilbandError, match="DO NOT MATCH THE HASHES"):
        wheels(requirements)
