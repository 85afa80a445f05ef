"""The wearers of a demo: the rows of a table, or a simulated trial."""

import datetime as dt
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from veilband.errors import DataError
from veilband.sources.tables.codes import table_codes
from veilband.sources.tables.counts import TrueCounts
from veilband.study import Study

_WAVES = (0, 12)
_ARMS = ("control", "coaching")
_AGES = ("18-39", "40-64", "65+")


@dataclass(frozen=True)
class Cohort:
    study: Study
    codes: NDArray[np.unsignedinteger]
    """By wearer and round, a row of `table_codes`. A table's row is the same in every round."""
    caption: str
    origin: str
    """Who the wearers are, for the method paragraph."""
    mix: tuple[float, ...] | None = None
    """How the wearers spread over the levels. None is evenly."""

    def __len__(self) -> int:
        return len(self.codes)

    def truth(self, reports: NDArray[np.intp]) -> TrueCounts:
        """The truth behind some reports, each given as its wearer and its round."""
        counts = TrueCounts(self.study)
        counts.add(list(self.codes[reports[:, 0], reports[:, 1]].T))
        return counts


def from_table(study: Study, table: object, caption: str) -> Cohort:
    rows = np.column_stack(table_codes(study, table))
    if not len(rows):
        raise DataError("The table has no rows. Give one with a row for each wearer.")
    codes = np.broadcast_to(rows[:, None], (len(rows), study.round_count, rows.shape[1]))
    return Cohort(study, codes, caption, f"The wearers were the {len(rows):,} rows of a table")


def simulated(wearers: int, today: dt.date) -> Cohort:
    """A made-up trial whose last wave ends today, and which still enrols. It describes no real people."""
    study = Study.from_document(
        {
            "name": "simulated-trial",
            "epsilon": 4.0,
            "lowest_weight": "1/2",
            "levels": ["3/4", 1],
            "crosstabs": [["steps", "rested"]],
            "about": {
                "title": "Coaching and daily steps",
                "purpose": "A demonstration with made-up people, to see whether coaching adds steps.",
                "investigator": "Whoever started this demo",
                "retention": "Everything is deleted when the demo stops.",
            },
            "rounds": {
                "every": "week",
                "start": today - dt.timedelta(weeks=_WAVES[-1], days=6),
                "end": today + dt.timedelta(weeks=4),
                "waves": _WAVES,
            },
            "groups": [
                {"name": "arm", "label": "Trial arm", "categories": _ARMS},
                {"name": "age", "label": "Age band", "categories": _AGES},
            ],
            "attributes": [
                {"name": "steps", "label": "Steps", "unit": "per day", "edges": [5000, 7500, 10000]}
                | {"mean_range": [0, 20000], "priority": 4},
                {"name": "sleep_minutes", "label": "Sleep", "unit": "minutes", "edges": [360, 420, 480]},
                {"name": "rested", "label": "Wakes up rested", "categories": ["no", "yes"], "required": True},
            ],
        }
    )
    random, shape = np.random.default_rng(), (wearers, len(_WAVES))
    arm = random.permutation(wearers)[:, None] % len(_ARMS)
    age = random.choice(len(_AGES), (wearers, 1), p=(0.45, 0.37, 0.18))
    fitness, coached = random.normal(size=(wearers, 1)), arm * np.arange(len(_WAVES))
    steps = 7500 * np.exp(0.35 * fitness - 0.2 * age + 0.3 * coached + random.normal(0, 0.2, shape))
    sleep = random.normal(425 - 10 * age, 55, shape)
    rested = random.normal(0.6 * fitness + (sleep - 420) / 100, 1, shape) > 0
    unworn = random.random(shape) < 0.06
    table = {
        "steps": np.where(unworn, np.nan, steps),
        "sleep_minutes": np.where(unworn | (random.random(shape) < 0.1), np.nan, sleep),
        "rested": np.where(rested, "yes", "no"),
        "arm": np.broadcast_to(np.array(_ARMS)[arm], shape),
        "age": np.broadcast_to(np.array(_AGES)[age], shape),
    }
    codes = np.column_stack(table_codes(study, {name: column.ravel() for name, column in table.items()}))
    origin = "The wearers and their values were made up"
    return Cohort(study, codes.reshape(*shape, -1), "Simulated cohort", origin, mix=(1, 3, 6))
