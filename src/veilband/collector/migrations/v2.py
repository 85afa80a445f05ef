"""Strata, reports that wait for their batch, tallies in pages, and archives that leave a round open.

Every report of format 1 counts as released. Analysts may have seen it, so were it to wait again, an old
answer would give away the few new reports that filled its batch.
"""

from collections.abc import Iterator
from itertools import groupby
from typing import Any

import numpy as np
import sqlalchemy as sa
from alembic import op

from veilband.collector.pages import Pages, encode
from veilband.privacy.plan import Plan
from veilband.stats.tally import Tally

revision = "2"
down_revision = "1"


def upgrade() -> None:
    op.add_column("studies", _flag("closed"))
    for name in ("stratum", "part"):
        op.add_column("reports", sa.Column(name, sa.Integer, nullable=False, server_default="0"))
    op.drop_table("stripes")
    # A rowid would number these rows in their order of arrival.
    slot = sa.Column("slot", sa.LargeBinary, primary_key=True)
    op.create_table("archived_slots", *_keys("study", "round"), slot, sqlite_with_rowid=False)
    op.create_table(
        "waiting", *_keys("study", "round", "stratum"), _bytes("reports"), sqlite_with_rowid=False
    )
    _remake_archives()
    _remake_tallies()
    if op.get_bind().dialect.name == "postgresql":
        # Room on each page lets a row change without touching its index.
        for name in ("tallies", "waiting"):
            op.execute(f"ALTER TABLE {name} SET (fillfactor = 50)")


def _remake_archives() -> None:
    _set_aside("archives")
    file, sha256 = sa.Column("file", sa.Text), sa.Column("sha256", sa.LargeBinary)
    op.create_table("archives", *_keys("study", "round", "part"), file, sha256, _flag("slots_lost"))
    # A round whose prune had not got as far as a file has all its slots, and so opens again.
    op.execute(
        "INSERT INTO archives SELECT study, round, 0, file, sha256, file IS NOT NULL FROM old_archives"
    )
    op.drop_table("old_archives")


def _remake_tallies() -> None:
    connection = op.get_bind()
    _set_aside("tallies")
    tallies = op.create_table("tallies", *_keys("study", "stratum", "round", "page"), _bytes("counts"))
    for study, content in connection.execute(sa.text("SELECT id, plan FROM studies")).all():
        plan = Plan.from_json(content)
        pages = Pages(plan)
        for number, tally in _old_tallies(study, plan):
            rows = [
                {"study": study, "stratum": 0, "round": number, "page": page, "counts": encode(counts)}
                for page, counts in pages.from_questions(tally.counts).items()
            ]
            op.bulk_insert(tallies, rows)
    op.drop_table("old_tallies")


def _old_tallies(study: int, plan: Plan) -> Iterator[tuple[int, Tally]]:
    """Each round's, and then their sum as round -1. A damaged row is left for `recount --repair` to make."""
    lengths = {at: 8 * (plan.randomiser(at).cells + 1) for at in range(len(plan.questions))}
    chosen = sa.text("SELECT round, question, counts FROM old_tallies WHERE study = :study ORDER BY round")
    total = Tally(plan)
    with op.get_bind().execute(chosen.execution_options(yield_per=256), {"study": study}) as found:
        for number, rows in groupby(found, lambda row: row.round):
            counts: dict[int, Any] = {}
            for _, question, content in rows:
                if len(content) == lengths.get(question):
                    counts[question] = counts.get(question, 0) + np.frombuffer(content, "<i8")
            tally = Tally(plan, {0: counts})
            total += tally
            yield number, tally
    if plan.study.rounds:
        yield -1, total


def _set_aside(name: str) -> None:
    op.rename_table(name, f"old_{name}")
    if op.get_bind().dialect.name == "postgresql":
        op.execute(f"ALTER INDEX {name}_pkey RENAME TO old_{name}_pkey")


def _keys(*names: str) -> list[sa.Column[int]]:
    return [sa.Column(name, sa.Integer, primary_key=True) for name in names]


def _bytes(name: str) -> sa.Column[bytes]:
    return sa.Column(name, sa.LargeBinary, nullable=False)


def _flag(name: str) -> sa.Column[bool]:
    return sa.Column(name, sa.Boolean, nullable=False, server_default=sa.false())
