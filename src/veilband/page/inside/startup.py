"""Makes Pyodide a place where the device's code runs unchanged."""

import sys
from importlib.machinery import EXTENSION_SUFFIXES, ModuleSpec
from importlib.util import spec_from_file_location
from pathlib import Path
from zipimport import zipimporter

from veilband.page.inside import ciphers


class _ZippedExtensions:
    """Finds compiled modules in a zip. They load only from a file of their own."""

    def __init__(self, archive: str) -> None:
        self._archive = zipimporter(archive)

    def find_spec(self, name: str, path: object, target: object = None) -> ModuleSpec | None:
        try:
            content = self._archive.get_data(name.replace(".", "/") + EXTENSION_SUFFIXES[0])
        except OSError:
            return None
        (file := Path("/lib", f"{name}.so")).write_bytes(content)
        return spec_from_file_location(name, file)


def prepare(packages: str, aes: ciphers.Aes) -> None:
    sys.path.append(packages)
    sys.meta_path.append(_ZippedExtensions(packages))
    ciphers.stand_in(aes)
