"""The dashboard's controls, as the page sends them."""

from collections.abc import Sequence
from dataclasses import dataclass

from starlette.datastructures import QueryParams

from veilband.errors import DataError
from veilband.study import Study
from veilband.text import quoted, suggestion


@dataclass(frozen=True)
class Form:
    fields: QueryParams
    study: Study

    @property
    def attributes(self) -> list[str]:
        """The ticked attributes, or all if none is. They are sent by position, as names can be long."""
        ticked, names = self.fields.getlist("attribute"), [each.name for each in self.study.attributes]
        return [name for position, name in enumerate(names) if str(position) in ticked] or names

    @property
    def start(self) -> str | None:
        return self.fields.get("start") or None

    @property
    def end(self) -> str | None:
        return self.fields.get("end") or None

    def choice(self, field: str, options: Sequence[str]) -> str:
        """One of the options: the first, unless the field names another."""
        chosen = self.fields.get(field, options[0])
        if chosen not in options:
            raise DataError(f"There is no {field} {quoted(chosen)}. {suggestion(chosen, options)}")
        return chosen

    def number(self, field: str, meaning: str, least: float, most: float) -> float:
        try:
            if least <= (number := float(self.fields.get(field, ""))) <= most:
                return number
        except ValueError:
            pass
        raise DataError(f"For {meaning}, give a number from {least:,} to {most:,}.")
