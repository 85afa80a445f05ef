"""Finding the formulas of an .xlsx file that were saved without their results.

Libraries that write workbooks do not calculate. They save no result, or a 0 and a request to calculate on
opening, and the workbook reader would take those for an empty cell and for the number 0.
"""

import posixpath
import re
import zipfile
from collections.abc import Iterator
from functools import reduce
from io import BytesIO
from xml.etree import ElementTree

_BOOK, _LINKS = "xl/workbook.xml", "xl/_rels/workbook.xml.rels"
_FORMULA_TAG = re.compile(rb"[<:]f[ >/]")


def unsolved_formulas(archive: zipfile.ZipFile, sheet: str) -> Iterator[tuple[int, int]]:
    """The line, from 1, and the column, from 0, of each such cell in the sheet of that name."""
    if _BOOK not in archive.namelist():
        return
    book = ElementTree.fromstring(archive.read(_BOOK))
    uncalculated = any(each.get("fullCalcOnLoad") in ("1", "true") for each in book.iterfind("{*}calcPr"))
    markup = archive.read(_sheet_path(archive, book, sheet))
    if not _FORMULA_TAG.search(markup):
        return
    line = 0
    for _, row in ElementTree.iterparse(BytesIO(markup)):
        if row.tag.endswith("}row"):
            line, column = int(row.get("r", line + 1)), -1
            for cell in row.iterfind("{*}c"):
                column = _column(cell.attrib["r"]) if "r" in cell.attrib else column + 1
                result = cell.findtext("{*}v", "")
                absent = not result and cell.get("t") not in ("str", "inlineStr")
                if cell.find("{*}f") is not None and (absent or (uncalculated and result == "0")):
                    yield line, column
            row.clear()


def _sheet_path(archive: zipfile.ZipFile, book: ElementTree.Element, name: str) -> str:
    """A sheet's place among the tabs says nothing about its file's name, which only a link gives."""
    targets = {link.get("Id"): link.attrib["Target"] for link in ElementTree.fromstring(archive.read(_LINKS))}
    sheet = {each.get("name"): each for each in book.iterfind("{*}sheets/{*}sheet")}[name]
    link = {key.rpartition("}")[2]: value for key, value in sheet.items()}["id"]
    return posixpath.join("/xl", targets[link]).lstrip("/")


def _column(reference: str) -> int:
    letters = reference.rstrip("0123456789").upper()
    return reduce(lambda number, letter: 26 * number + ord(letter) - ord("@"), letters, 0) - 1
