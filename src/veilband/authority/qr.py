"""QR codes of links, as files for a mail merge."""

import io
import re
from pathlib import Path

import segno

from veilband.errors import explaining
from veilband.files import write_private

_PIXELS = 8


def write_qr(folder: Path, link: str, participant: str, label: str | None) -> Path:
    """The name starts with what any file system takes of the label. The ID keeps it unique."""
    stem = re.sub(r"\W+", "-", label or "").strip("-")[:40]
    path, image = folder / f"{stem}-{participant}.png".removeprefix("-"), io.BytesIO()
    segno.make_qr(link, error="m").save(image, kind="png", scale=_PIXELS)
    with explaining(f"{folder} cannot be written to", "Give another folder."):
        write_private(path, image.getvalue())
    return path
