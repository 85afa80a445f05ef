"""The records in Apple Health's XML, which is huge and often not well-formed.

The parser is given the text after the root's start tag, a block at a time. It never sees the DTD, so it
can neither trip over it nor learn of an entity.
"""

import codecs
import re
from collections.abc import Callable, Iterator, Mapping, Sequence

from lxml import etree

from veilband.errors import DataError
from veilband.sources.exports.files import File, cut_short
from veilband.text import quoted

Record = Mapping[str, str]

_BLOCK = 2**19
_LONGEST_TAG = 2**23
_RECORD = b"<Record"
_ROOT = re.compile(rb"<HealthData\b[^<>]*>")
_ROOT_END = b"</HealthData"
_COMMENT = re.compile(rb"<!--(?:(?!<!--).)*?-->", re.DOTALL)
_NAMES = {name.lower(): name for name in ("sourceName", "startDate", "endDate")}


def is_health_data(file: File) -> bool:
    return file.head.lstrip().startswith("<") and bool(re.search(r"<(!DOCTYPE\s+)?HealthData\b", file.head))


def read_records(file: File, types: Sequence[str]) -> Iterator[list[Record]]:
    """The attributes of the records, a block at a time. Blocks without any of the types are not parsed."""
    marks = [kind.encode() for kind in types]
    for block in _blocks(file):
        if any(mark in block for mark in marks):
            try:
                parser = etree.XMLParser(target=_Records(), resolve_entities="internal", no_network=True)
                records = etree.fromstring(b"<block>%b</block>" % block, parser)
            except etree.XMLSyntaxError:
                records = list(_salvage(file, block, marks))
            yield records


class _Records:
    """A parser's target. Building no tree saves a fifth of the time."""

    def __init__(self) -> None:
        self._found: list[Record] = []

    def start(self, tag: str, attributes: Record) -> None:
        if tag == "Record" or tag == "record":
            self._found.append(attributes)

    def close(self) -> list[Record]:
        # lxml's parser is part of a cycle, which would keep the records until the next collection.
        found, self._found = self._found, []
        return found


def _salvage(file: File, block: bytes, marks: list[bytes]) -> Iterator[Record]:
    """Read each record alone, by the forgiving rules of HTML, so that no fault spreads to the next."""
    parser = etree.HTMLParser(target=_Records(), encoding="utf-8", no_network=True)
    for piece in _COMMENT.sub(b"", block).split(_RECORD)[1:]:
        if any(mark in piece.partition(b"/>")[0] for mark in marks):
            found = etree.fromstring(_RECORD + piece, parser)
            if not found or not all(name in found[0] for name in ("type", "startdate")):
                text = piece.decode(errors="replace").strip()
                raise cut_short(
                    file.name, f"a record cannot be read: {quoted(text[text.find('startDate') :])}"
                )
            yield {_NAMES.get(name, name): value for name, value in found[0].items()}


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
    return record if record > 0 else max(text.rfind(b"<"), 0)


def _utf8_reader(file: File) -> Callable[[], bytes]:
    if file.encoding == "utf-8":
        return lambda: file.stream.read(_BLOCK)
    recoded = codecs.EncodedFile(file.stream, "utf-8", "utf-16", errors="replace")
    return lambda: recoded.read(_BLOCK)
