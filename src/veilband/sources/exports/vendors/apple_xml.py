"""The records in Apple Health's XML, which is huge and often not well-formed.

The parser is given the text after the root's start tag, a block at a time. It never sees the DTD, so it
can neither trip over it nor learn of an entity.
"""

import codecs
import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from html.parser import HTMLParser
from xml.parsers import expat

from veilband.errors import DataError
from veilband.sources.exports.files import File, cut_short
from veilband.text import quoted

Record = dict[str, str]

# The key of the metadata entry in which some records name their time zone.
ZONE = "HKTimeZone"

_BLOCK = 2**19
# Records are handed on in runs of at least this many, for which NumPy is quick.
_RUN = 1000
_LONGEST_TAG = 2**23
_RECORD = b"<Record"
_ROOT = re.compile(rb"<HealthData\b[^<>]*>")
_ROOT_END = b"</HealthData"
_COMMENT = re.compile(rb"<!--(?:(?!<!--).)*?-->", re.DOTALL)
_NEXT_TAG = re.compile(rb">\s*<")
_NEEDED = ("type", "startDate", "endDate", "value")
_NAMES = {name.lower(): name for name in ("sourceName", "startDate", "endDate")}


def is_health_data(file: File) -> bool:
    return file.head.lstrip().startswith("<") and bool(re.search(r"<(!DOCTYPE\s+)?HealthData\b", file.head))


def read_records(file: File, types: Sequence[str]) -> Iterator[tuple[str, list[Record]]]:
    """Runs of records of one type, as their attributes. The type ZONE is whatever names a zone.

    Blocks without any of the types are not parsed.
    """
    marks = [kind.encode() for kind in types]
    waiting: dict[str, list[Record]] = {kind: [] for kind in types}
    for block in _blocks(file):
        if any(mark in block for mark in marks):
            for record in _parse(file, block, marks):
                if (run := waiting.get(record.get("type", ""))) is not None:
                    run.append(record)
                if ZONE in record:
                    waiting[ZONE].append(record)
            for kind in [kind for kind, run in waiting.items() if len(run) >= _RUN]:
                yield kind, waiting[kind]
                waiting[kind] = []
    yield from ((kind, records) for kind, records in waiting.items() if records)


def _parse(file: File, block: bytes, marks: list[bytes]) -> list[Record]:
    found: list[Record] = []
    parser = expat.ParserCreate("utf-8")
    parser.StartElementHandler = partial(_keep, found)
    try:
        parser.Parse(b"<block>%b</block>" % block, True)
    except expat.ExpatError:
        return list(_salvage(file, block, marks))
    return found


def _keep(found: list[Record], tag: str, attributes: Record) -> None:
    if tag == "Record":
        found.append(attributes)
    elif tag in ("Workout", "Correlation"):
        found.append({"startDate": attributes.get("startDate", "")})
    elif attributes.get("key") == ZONE and found and found[-1].get("startDate"):
        found[-1][ZONE] = attributes.get("value", "")


class _Lenient(HTMLParser):
    """A parser by the forgiving rules of HTML, which gives names in lower case."""

    def __init__(self, text: str) -> None:
        super().__init__()
        self.found: list[Record] = []
        self.feed(text)

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        _keep(
            self.found, tag.title(), {_NAMES.get(name, name): value or "" for name, value in reversed(attrs)}
        )


def _salvage(file: File, block: bytes, marks: list[bytes]) -> Iterator[Record]:
    """Read each record alone, so that no fault spreads to the next."""
    for piece in _COMMENT.sub(b"", block).split(_RECORD)[1:]:
        own = _NEXT_TAG.split(piece, 1)[0]
        if not any(mark in own for mark in marks):
            continue
        text = piece.decode(errors="replace").strip()
        record = next(iter(_Lenient(f"<Record {text}").found), {})
        # A lost quote runs two attributes together.
        lost = any(name not in record and f"{name}=".encode() in own for name in _NEEDED)
        if lost or not record.get("type", "").isalnum():
            raise cut_short(file.name, f"at the record with {quoted(text[max(text.find('startDate'), 0) :])}")
        yield record


def _blocks(file: File) -> Iterator[bytes]:
    """What lies inside the root element, cut between records."""
    read = _utf8_reader(file)
    rest = read()
    root = _ROOT.search(rest)
    if b"<!ENTITY" in rest[: root.start() if root else None]:
        raise DataError(f"{file.name} declares XML entities, which Apple Health never does. Export it again.")
    if not root:
        raise cut_short(file.name, "its records never begin")
    if root[0].endswith(b"/>"):
        return
    rest = rest[root.end() :] + read()
    ended = False
    while rest:
        more = read()
        cut = _last_boundary(rest) if more else len(rest)
        block, rest = rest[:cut], rest[cut:] + more
        if len(rest) > _LONGEST_TAG:
            raise cut_short(file.name, f"it has a tag of over {_LONGEST_TAG // 2**20} MB")
        if _ROOT_END in block:
            block, ended = block.replace(_ROOT_END, b" "), True
        yield block
    if not ended:
        raise cut_short(file.name, "it does not end with </HealthData>")


def _last_boundary(text: bytes) -> int:
    record = text.rfind(_RECORD)
    record = max(record, text.rfind(b"<Workout ", max(record, 0)))
    return record if record > 0 else max(text.rfind(b"<"), 0)


def _utf8_reader(file: File) -> Callable[[], bytes]:
    if not file.start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return lambda: file.stream.read(_BLOCK)
    recoded = codecs.EncodedFile(file.stream, "utf-8", "utf-16", errors="replace")
    return lambda: recoded.read(_BLOCK)
