"""The dashboard's controls, as the page sends them. Names go by their positions, since they can be long."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from starlette.datastructures import QueryParams

from veilband.errors import DataError
from veilband.results.measures import Measure, splits
from veilband.stats.power import PERIOD
from veilband.study import Attribute, Study
from veilband.text import quoted, suggestion

_T = TypeVar("_T")

_DECIMAL = re.compile(r"\d+[.,]?\d*|[.,]\d+", re.ASCII)
_THOUSANDS = re.compile(r"[1-9]\d{0,2}([., '\u2019\u00a0\u202f])\d{3}(\1\d{3})*", re.ASCII)
_MOST_DEFAULT_PERIODS = 31


def groupings(study: Study) -> list[str]:
    """The periods that a study's rounds can be pooled into, first the one that suits its length."""
    if study.rounds is None or study.rounds.waves:
        return ["round"]
    longer = {"day": ["week", "month"], "week": ["month"], "month": []}[study.rounds.every]
    options = ["round", *longer]
    if longer and study.round_count > _MOST_DEFAULT_PERIODS:
        options.insert(0, options.pop(1))
    return options


def comparable(study: Study) -> dict[str, Attribute | None]:
    """What an outcome can be compared between, by the value of its control. None stands for the periods."""
    options: list[tuple[str, Attribute | None]] = [(str(at), each) for at, each in enumerate(splits(study))]
    if study.round_count > 1:
        options.insert(len(study.groups), (PERIOD, None))
    return dict(options)


def measures(attribute: Attribute) -> dict[str, tuple[str, Measure]]:
    """What can be compared of an attribute, in words, by the value of its control."""
    name, edges = attribute.name, list(enumerate(attribute.edges))
    options = {"mean": ("Mean", Measure(name))} if attribute.mean_range else {}
    options |= {f"from{at}": (f"{edge:,.12g} or more", Measure(name, at_least=edge)) for at, edge in edges}
    options |= {f"below{at}": (f"Below {edge:,.12g}", Measure(name, below=edge)) for at, edge in edges}
    if attribute.has_categories:
        options["categories"] = ("Chosen categories", Measure(name, categories=()))
    return options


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

    @property
    def dates(self) -> dict[str, Any]:
        return {"start": self.text("start"), "end": self.text("end")}

    @property
    def by(self) -> str:
        return self.choice("by", groupings(self.study))

    @property
    def between(self) -> str:
        options = comparable(self.study)
        chosen = options[self.choice("between", options)]
        return chosen.name if chosen else PERIOD

    @property
    def measure(self) -> Measure | None:
        """None while it lacks its categories."""
        position = int(self.choice("outcome", [str(at) for at in range(len(self.study.attributes))]))
        attribute = self.study.attributes[position]
        options = measures(attribute)
        _, measure = options[self.choice(f"measure{position}", options)]
        if measure.categories is None:
            return measure
        ticked = self.ticked(f"category{position}", attribute.categories)
        return replace(measure, categories=ticked) if ticked else None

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
