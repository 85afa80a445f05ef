"""Naming a file that no reader takes, so that its owner knows what to do."""

import re
import zlib
from contextlib import suppress

HEAD_BYTES = 4096

_SIGNATURES = {
    rb"RD[ABX][23]\n|[ABX]\n\0\0\0[\x02\x03]": "an R data file",
    rb"\$FL[23]": "an SPSS file",
    rb"<stata_dta>|[\x71-\x73][\x01\x02]\x01\0": "a Stata file",
    rb"\0{12}\xc2\xea\x81\x60|HEADER RECORD\*{7}LIB": "a SAS file",
    rb"MATLAB \d\.\d MAT-file": "a MATLAB file",
    rb"\x89HDF": "an HDF5 file",
    rb"\x93NUMPY|\x80[\x02-\x05]": "a Python data file",
    rb"ARROW1\0|FEA1\0": "a Feather file",
    rb"PAR1\x15": "a Parquet file",
    rb"SQLite format 3\0": "an SQLite database",
    rb"%PDF-": "a PDF document",
    rb"\xd0\xcf\x11\xe0": "an old or password-protected Office document",
    rb"\x89PNG|\xff\xd8\xff|GIF8[79]a|RIFF....WEBP|\0\0\0.ftyp": "a picture or a video",
    rb"PK\x03\x04..[\x01\x03\x09\x0b\x41\x49]": "a zip with a password",
    rb"PK\x03\x04|PK\x05\x06": "a zip archive",
    rb"7z\xbc\xaf|Rar!\x1a": "a 7-Zip or RAR archive",
    rb"\x1f\x8b|BZh\d1AY&SY|\xfd7zXZ|\x28\xb5\x2f\xfd": "a compressed file",
}


def file_kind(head: bytes) -> str | None:
    """What a file's first bytes show it to be, such as "an R data file". None for text and the unknown."""
    if head.startswith(b"\x1f\x8b"):
        # R compresses its files by default.
        with suppress(zlib.error):
            if inner := _by_signature(zlib.decompressobj(31).decompress(head, 64)):
                return inner
    return _by_signature(head)


def _by_signature(head: bytes) -> str | None:
    return next((kind for start, kind in _SIGNATURES.items() if re.match(start, head, re.DOTALL)), None)
