"""What test_pyodide.py runs on the built page. It is given the checkout, pytest's wheels and the page's."""

import json
import pkgutil
import sys
import zipfile
from hashlib import sha256
from importlib import import_module
from pathlib import Path

TESTS = ["tests/privacy/test_exact.py", "tests/exports/test_cases.py"]
SHIPPED = ["page.inside", "privacy", "sources.exports"]


def cipher_digest():
    """A digest of all that a device does with AES, in pieces that end inside blocks."""
    import numpy as np

    from veilband.privacy.entropy import Noise
    from veilband.privacy.projection import Projection
    from veilband.protocol.sealing import AESGCM

    key, nonce = bytes(range(32)), bytes(range(12))
    noise = Noise(key)
    pieces = [noise.words(count, width) for count, width in ((1, 2), (3, 4), (0, 4), (40_001, 2), (5, 2))]
    pieces.append(Projection(300, 64, 1, "seed", 2).signs(np.arange(64, dtype=np.uint32)))
    sealed = AESGCM(key).encrypt(nonce, b"a noisy report", b"a ticket")
    assert AESGCM(key).decrypt(nonce, sealed, b"a ticket") == b"a noisy report"
    return sha256(b"".join(piece.tobytes() for piece in pieces) + sealed).hexdigest()


def local_offsets():
    """Seconds east of UTC in a January and a July. The readers take the browser's zone for the wearer's."""
    from veilband.sources.exports.times import offset_at

    return [offset_at(instant, None) for instant in (1_705_000_000, 1_720_000_000)]


def use_the_trimmed_libraries():
    """Load every module and read every case while nothing is on the path but what the page ships."""
    from tests.exports.made_up import CASES, days

    for name in SHIPPED:
        package = import_module(f"veilband.{name}")
        for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
            import_module(module.name)
    for expected in CASES.glob("*/expected.json"):
        options = expected.with_name("options.json")
        days(expected.parent, **(json.loads(options.read_text()) if options.exists() else {}))


def run_tests(root, tools, shipped):
    import numpy

    for wheel in tools.iterdir():
        zipfile.ZipFile(wheel).extractall("/tmp/tools")
    # Hypothesis seeds numpy.random, which the page leaves out.
    with zipfile.ZipFile(next(shipped.glob("numpy-*"))) as wheel:
        wheel.extractall("/tmp/rest", [name for name in wheel.namelist() if name.startswith("numpy/random/")])
    numpy.__path__.append("/tmp/rest/numpy")
    sys.path += ["/tmp/tools", str(root / "node_modules/pyodide/python_stdlib.zip")]
    import pytest

    options = [
        "-q",
        "-x",
        "--capture=sys",
        "-p",
        "no:cacheprovider",
        "-p",
        "no:faulthandler",
        "-p",
        "no:junitxml",
    ]
    assert pytest.main([*options, *(str(root / name) for name in TESTS)]) == pytest.ExitCode.OK


if __name__ == "__main__":
    sys.dont_write_bytecode = True
    print(sys.platform, cipher_digest(), *local_offsets())
    use_the_trimmed_libraries()
    run_tests(*map(Path, sys.argv[1:]))
