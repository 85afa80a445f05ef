"""A file of participants. Only its labels and groups are stored, and every column is handed back."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from veilband.authority.invitations import AnyRole, Invitee, checked_label
from veilband.authority.roster import EntryError, stratum_for
from veilband.errors import DataError
from veilband.sources.tables.reader import read_texts
from veilband.study import Attribute, Study
from veilband.study.attribute import match_key
from veilband.text import unguarded


class PeopleFile:
    def __init__(self, path: Path, label_column: str, groups: Sequence[Attribute] = ()) -> None:
        """Read the labels, and the columns of these groups."""
        self._table = table = read_texts(path, [label_column, *(group.column for group in groups)])
        self._groups = {group.name: table.positions[group.column] for group in groups}
        # The file may be one that `invite` wrote, where a label such as a phone number has a guard.
        self.labels = [unguarded(cells[table.positions[label_column]]) for _, cells in table.rows]
        if not self.labels:
            raise DataError(f"{path} has no rows below its header. List one participant a row.")
        lines: dict[str, int] = {}
        for label, (line, _) in zip(self.labels, table.rows, strict=True):
            if not label or label in lines:
                fault = f"repeats line {lines[label]}" if label else "is empty"
                raise self._error(line, f"the label {fault}. Give each participant its own.")
            try:
                lines[checked_label(label)] = line
            except DataError as error:
                raise self._error(line, str(error)) from None

    def invitees(self, study: Study, role: AnyRole, common: Mapping[str, object]) -> list[Invitee]:
        """Each row's label and stratum. `common` has the groups that are the same for all."""
        strata: dict[tuple[str, ...], int] = {}
        invitees = []
        for label, (line, cells) in zip(self.labels, self._table.rows, strict=True):
            if (values := tuple(unguarded(cells[at]) for at in self._groups.values())) not in strata:
                try:
                    strata[values] = stratum_for(
                        study, role, {**dict(zip(self._groups, values, strict=True)), **common}
                    )
                except DataError as error:
                    raise self._error(line, str(error)) from None
            invitees.append(Invitee(label, strata[values]))
        return invitees

    def rows(self) -> list[dict[str, object]]:
        """Every cell by its column. There is always one called `label`."""
        header = ["label" if match_key(name) == "label" else name for name in self._table.header]
        return [
            {**({} if "label" in header else {"label": label}), **dict(zip(header, cells, strict=True))}
            for label, (_, cells) in zip(self.labels, self._table.rows, strict=True)
        ]

    @contextmanager
    def naming_lines(self) -> Iterator[None]:
        """Say on which line the entry stands that the roster refuses."""
        try:
            yield
        except EntryError as error:
            raise self._error(self._table.rows[error.position][0], str(error)) from None

    def _error(self, line: int, cause: str) -> DataError:
        return DataError(f"{self._table.source}, line {line}: {cause} Nothing was stored.")
