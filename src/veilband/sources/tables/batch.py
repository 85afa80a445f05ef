"""What every kind of table is read as."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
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
    place: Callable[[int], str] | None = None
    """Where a row stands in a file that people edit. Other tables have typed values, and no lines."""
    decimal_mark: str | None = None
    """The mark that such a file seems to use."""

    def __len__(self) -> int:
        return len(next(iter(self.columns.values()), ()))


def choose_columns(header: Sequence[object], source: str, names: Sequence[str]) -> dict[str, int]:
    """Where each name stands. With no names, every column that has a name of its own."""
    cells = [str(cell).strip() for cell in header]
    uses = Counter(map(match_key, cells))
    return find_columns(
        cells, source, names or [cell for cell in cells if cell and uses[match_key(cell)] == 1]
    )
