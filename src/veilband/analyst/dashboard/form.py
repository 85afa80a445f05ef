"""The dashboard's controls, as the page sends them. Names go by their positions, since they can be long."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TypeVar

from starlette.datastructures import QueryParams

from veilband.errors import DataError
from veilband.study import Study
from veilband.text import quoted, suggestion

_T = TypeVar("_T")

_DECIMAL = re.compile(r"\d+[.,]?\d*|[.,]\d+", re.ASCII)
_THOUSANDS = re.compile(r"[1-9]\d{0,2}([., '\u2019\u00a0\u202f])\d{3}(\1\d{3})*", re.ASCII)


@dataclass(frozen=True)
class Form:
    fields: QueryParams
    study: Study

    @property
    def attributes(self) -> list[str]:
        """The ticked attributes, or all if none is."""
        names = [each.name for each in self.study.attributes]
        return self.ticked("attribute", names) or names

    @property
    def among(self) -> dict[str, str]:
        chosen = {
            each.name: self.ticked(f"group{at}", each.categories) for at, each in enumerate(self.study.groups)
        }
        return {name: categories[0] for name, categories in chosen.items() if categories}

    def text(self, field: str) -> str | None:
        return self.fields.get(field) or None

    def ticked(self, field: str, options: Sequence[_T]) -> list[_T]:
        positions = set(self.fields.getlist(field))
        return [option for at, option in enumerate(options) if str(at) in positions]

    def choice(self, field: str, options: Sequence[str] | Mapping[str, object]) -> str:
        """One of the options: the first, unless the field names another."""
        chosen = self.fields.get(field, next(iter(options)))
        if chosen not in options:
            raise DataError(f"There is no {field} {quoted(chosen)}. {suggestion(chosen, list(options))}")
        return chosen

    def number(self, field: str, meaning: str, least: float, most: float, whole: bool = False) -> float:
        """A number as any country writes it. "20.000" is taken only if just one of its readings fits."""
        text = self.fields.get(field, "").strip()
        readings = [float(re.sub(r"\D", "", text))] if _THOUSANDS.fullmatch(text) else []
        if _DECIMAL.fullmatch(text) and (not whole or text.isdigit()):
            readings.append(float(text.replace(",", ".")))
        match [reading for reading in readings if least <= reading <= most]:
            case [number]:
                return number
            case [large, small]:
                raise DataError(
                    f"For {meaning}, {quoted(text)} could mean {large:.0f} or {small:g}. "
                    f"Write {large:.0f}, or add a 0 to the decimals."
                )
        raise DataError(f"For {meaning}, give a {'whole ' * whole}number from {least:,} to {most:,}.")
