"""What every kind of table is read as."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from veilband.sources.delimited import find_columns
from veilband.sources.tables.columns import Column
from veilband.study.attribute import match_key


@dataclass(frozen=True)
class Batch:
    """Some rows of a table, as columns of one length under the names that were asked for."""

    source: str
    columns: Mapping[str, Column]
    done: int
    total: int | None
    """How far reading has come, in rows or bytes."""
    lines: Sequence[int] | None = None
    """Where each row stands in a file that people edit. Other tables have no lines."""
    decimal_mark: str | None = "."
    """The mark that such a file seems to use."""

    def __len__(self) -> int:
        return len(next(iter(self.columns.values()), ()))


@dataclass(frozen=True)
class Wanted:
    """The columns that a table must have, and whether to read its others too."""

    names: Sequence[str] = ()
    others: bool = False

    def positions(self, header: Sequence[object], source: str) -> dict[str, int]:
        """Where each column stands. Another without a name of its own is called, say, "note (column 5)"."""
        cells = [str(cell).strip() for cell in header]
        needed = find_columns(cells, source, self.names)
        if not self.others:
            return needed
        uses = Counter(map(match_key, cells))
        return {
            cell if cell and uses[match_key(cell)] == 1 else f"{cell} (column {at + 1})".strip(): at
            for at, cell in enumerate(cells)
        }
