"""CSV and TSV files, a block at a time."""

import io
import os
import re
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from importlib.util import find_spec
from itertools import chain, islice
from operator import length_hint
from typing import IO

from veilband.sources import delimited
from veilband.sources.delimited import Row
from veilband.sources.tables.batch import Batch, choose_columns
from veilband.sources.tables.columns import Column
from veilband.sources.tables.sheet import TAIL_ROWS, decimal_mark, refuse_footer

BLOCK_CHARACTERS = 2**20


def csv_batches(file: IO[bytes], source: str, names: Sequence[str]) -> Iterator[Batch]:
    size = os.fstat(file.fileno()).st_size
    with delimited.open_text(file, source) as text:
        rest = delimited.read_lines(text, source)
        lines = list(islice(rest, delimited.HEAD_ROWS))
        separator = delimited.find_separator(lines, names)
        head, line = _split(lines, rest, separator, source, 1)
        header = delimited.find_header(head, source, names)
        positions = choose_columns(header.cells, source, names)
        head = head[head.index(header) + 1 :]
        used = set(positions.values())
        mark = decimal_mark(
            (cell for row in head for at, cell in enumerate(row.cells) if at in used),
            None if separator == ";" else ".",
        )

        def batch(columns: Mapping[str, Column], lines: Sequence[int]) -> Batch:
            done = file.tell() if size else 0
            return Batch(source, columns, done, size or None, lambda row: f"line {lines[row]}", mark)

        tail = deque(head, TAIL_ROWS)
        waiting = head  # They go with the first block, so that more numbers settle the spelling.
        while (block := text.read(BLOCK_CHARACTERS) + next(rest, "")) or waiting:
            regular = not waiting and len(block) > BLOCK_CHARACTERS
            if regular and (columns := _arrow_columns(block, separator, len(header.cells), positions)):
                count = block.count("\n")
                yield batch(columns, range(line, line + count))
                line += count
                last = block.rsplit("\n", TAIL_ROWS + 1)[1:-1]
                tail.extend(delimited.split_rows(last, separator, source, line - len(last)))
                continue
            rows, line = _split(list(io.StringIO(block)), rest, separator, source, line)
            tail.extend(rows[-TAIL_ROWS:])
            rows, waiting = waiting + rows, []
            cells = [delimited.fitted(row, header, source) for row in rows]
            columns = {name: [row[at] for row in cells] for name, at in positions.items()}
            yield batch(columns, [row.line for row in rows])
        refuse_footer(head, tail, used, source)


def _split(
    lines: list[str], rest: Iterator[str], separator: str, source: str, line: int
) -> tuple[list[Row], int]:
    """The rows of some lines, and the next line's number. A quoted cell may run on into `rest`."""
    pending = iter(lines)
    borrowed = 0

    def more() -> Iterator[str]:
        nonlocal borrowed
        for extra in rest:
            borrowed += 1
            yield extra

    rows = []
    for row in delimited.split_rows(chain(pending, more()), separator, source, line):
        rows.append(row)
        if not length_hint(pending):
            break
    return rows, line + len(lines) + borrowed


def _arrow_columns(
    block: str, separator: str, width: int, positions: Mapping[str, int]
) -> dict[str, Column] | None:
    """A block split by Arrow, which is much faster, if each of its lines is plainly one whole row."""
    odd_quotes = '"' in block and (block.count('"') % 2 or ' "' in block)
    empty_row = re.search(rf'\n[ \t\xa0"{re.escape(separator)}]*\n', f"\n{block}")
    if odd_quotes or empty_row or not find_spec("pyarrow"):
        return None
    import pyarrow as pa
    from pyarrow import csv

    content = block.encode()
    wanted = {str(at): pa.string() for at in positions.values()}
    try:
        table = csv.read_csv(
            pa.py_buffer(content),
            csv.ReadOptions(
                column_names=[*map(str, range(width))], use_threads=False, block_size=len(content)
            ),
            csv.ParseOptions(delimiter=separator),
            csv.ConvertOptions(column_types=wanted, include_columns=list(wanted), check_utf8=False),
        )
    except pa.ArrowInvalid:
        return None
    return (
        {name: table[str(at)] for name, at in positions.items()} if len(table) == block.count("\n") else None
    )
