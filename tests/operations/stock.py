"""A collector's database filled by its own storage code, with no service running."""

import secrets

import numpy as np

from veilband.collector.rounds import stored_rounds
from veilband.collector.store import Arrival, store
from veilband.collector.studies import store_study, stored_studies
from veilband.privacy.entropy import Noise
from veilband.privacy.randomize import randomize_codes
from veilband.service.database import Database


def noisy_reports(plan, count):
    """Of made-up wearers, at every level."""
    chance = np.random.default_rng(count)
    levels = chance.integers(len(plan.study.levels), size=count, dtype=np.uint8)
    codes = [chance.integers(size, size=count, dtype=np.uint16) for size in plan.study.sizes]
    return randomize_codes(plan, levels, codes, Noise.fresh())


def stock(folder, plan, number, reports, slots=None, strata=None):
    """Store encoded reports for a round, and give each one's outcome."""
    slots = slots or [secrets.token_bytes(16) for _ in range(len(reports))]
    strata = strata or [0] * len(reports)
    with Database(folder) as database:
        stored = store_study(database, plan.to_json())
        with database.writing() as connection:
            return store(
                connection,
                [Arrival(stored, number, *one) for one in zip(slots, reports, strata, strict=True)],
            )


def kept_tally(folder):
    """Of all the reports that the collector has counted, released or waiting."""
    with Database(folder) as database, database.reading() as connection:
        return sum(
            one.kept_tally(connection) for one in stored_rounds(database, None, stored_studies(database))
        )
