"""Trims a zip of Python source and compiles it. The build runs this file under Pyodide, for its bytecode."""

import io
import marshal
import re
import zipfile
from importlib.util import MAGIC_NUMBER

# Named one by one, since tracing what is imported would miss the lazy imports.
_UNUSED = re.compile(
    r"""(_pyrepl|_pydatetime|_pyio|bdb|cProfile|cmd|configparser|doctest|email/mime|ftplib|imaplib|mailbox
        |modulefinder|multiprocessing|optparse|pdb|pickletools|plistlib|poplib|profile|pstats|pydoc|smtplib
        |socketserver|trace|unittest|wave|wsgiref|xml/(dom|etree|sax)|xmlrpc|fitdecode/cmd
        |numpy/(_pyinstaller|conftest|core|ctypeslib|doc|f2py|fft|linalg/lapack_lite|polynomial|random|testing)
    )[./]
    |numpy/.*(tests[./]|include/|/lib/|_simd\.)
    |.*(\.pyi|\.pxd|\.typed|/RECORD|/)$""",
    re.VERBOSE,
)
_UNCHECKED_HEADER = MAGIC_NUMBER + b"\1" + bytes(11)


def precompiled(source: bytes, optimize: int) -> bytes:
    """A zip with no dates and no compression, so that it is reproducible and brotli can do better."""
    packed = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(source)) as given, zipfile.ZipFile(packed, "w") as archive:
        for name in sorted(given.namelist()):
            if _UNUSED.match(name):
                continue
            content = given.read(name)
            if name.endswith(".py"):
                code = compile(content, name, "exec", dont_inherit=True, optimize=optimize)
                name, content = f"{name}c", _UNCHECKED_HEADER + marshal.dumps(code)
            archive.writestr(zipfile.ZipInfo(name), content)
    return packed.getvalue()
