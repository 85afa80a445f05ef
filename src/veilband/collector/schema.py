"""The collector's tables. None has a place for an identity, ticket, address, time or serial number."""

from typing import Any

import sqlalchemy as sa

metadata = sa.MetaData()
# Room on each page lets a row change without touching its index.
_ROOMY = {"fillfactor": 50}


def _by_round(name: str, *columns: sa.schema.SchemaItem, rowid: bool = False, **options: Any) -> sa.Table:
    """A rowid would number the rows in their order of arrival."""
    keys = (sa.Column(key, sa.Integer, primary_key=True) for key in ("study", "round"))
    return sa.Table(name, metadata, *keys, *columns, sqlite_with_rowid=rowid, **options)


# Whoever changes a study's reports, tallies or archives locks its row here first.
studies = sa.Table(
    "studies",
    metadata,
    sa.Column("id", sa.Integer, primary_key=True),
    sa.Column("pin", sa.LargeBinary, nullable=False, unique=True),
    sa.Column("plan", sa.LargeBinary, nullable=False),
    # Its lead has ended it, so it takes no more reports.
    sa.Column("closed", sa.Boolean, nullable=False, server_default=sa.false()),
)

reports = _by_round(
    "reports",
    sa.Column("slot", sa.LargeBinary, primary_key=True),
    sa.Column("report", sa.LargeBinary, nullable=False),
    sa.Column("stratum", sa.Integer, nullable=False, server_default="0"),
    # The part of the round's archive that it will go to. Only one that came after a prune is past part 0.
    sa.Column("part", sa.Integer, nullable=False, server_default="0"),
)

# Copies of the reports that are not yet in the tallies, joined in the order of their bytes.
waiting = _by_round(
    "waiting",
    sa.Column("stratum", sa.Integer, primary_key=True),
    sa.Column("reports", sa.LargeBinary, nullable=False),
    postgresql_with=_ROOMY,
)

# The counts of the released reports, laid out by `pages.py`. The stratum or round -1 is the sum of all.
tallies = sa.Table(
    "tallies",
    metadata,
    *(sa.Column(key, sa.Integer, primary_key=True) for key in ("study", "stratum", "round", "page")),
    sa.Column("counts", sa.LargeBinary, nullable=False),
    postgresql_with=_ROOMY,
)

# A part with a row here gets no more reports. Once it has a file, its reports may leave the database.
archives = _by_round(
    "archives",
    sa.Column("part", sa.Integer, primary_key=True),
    sa.Column("file", sa.Text),
    sa.Column("sha256", sa.LargeBinary),
    # Format 1 deleted a pruned round's slots. Such a round could not tell a repeat, so it takes no reports.
    sa.Column("slots_lost", sa.Boolean, nullable=False, server_default=sa.false()),
    rowid=True,
)

# The slots of archived reports, kept until the study is closed so that each still counts once.
archived_slots = _by_round("archived_slots", sa.Column("slot", sa.LargeBinary, primary_key=True))
