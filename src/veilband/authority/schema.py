"""The authority's tables: who takes part, and the live tickets. No report ever comes here.

Days are ISO text.
"""

from hashlib import sha256

import sqlalchemy as sa

metadata = sa.MetaData()

collectors = sa.Table(
    "collectors",
    metadata,
    sa.Column("url", sa.Text, primary_key=True),
    sa.Column("credential", sa.LargeBinary, nullable=False),
    # Still accepted while a rotation is under way.
    sa.Column("old_credential", sa.LargeBinary),
)

studies = sa.Table(
    "studies",
    metadata,
    sa.Column("id", sa.Integer, primary_key=True),
    sa.Column("name", sa.Text, nullable=False, unique=True),
    sa.Column("plan", sa.LargeBinary, nullable=False),
    sa.Column("collector_url", sa.Text, nullable=False),
    # Shows whether a replica has the slot key that the study began with.
    sa.Column("slot_check", sa.LargeBinary, nullable=False),
    # The number of its latest amendment.
    sa.Column("revision", sa.Integer, nullable=False, server_default="0"),
    sa.Column("closed", sa.Boolean, nullable=False, server_default=sa.false()),
)

# Every revision is kept, since records of consent name them.
amendments = sa.Table(
    "amendments",
    metadata,
    sa.Column("study", sa.Integer, primary_key=True),
    sa.Column("revision", sa.Integer, primary_key=True),
    sa.Column("document", sa.LargeBinary, nullable=False),
    sa.Column("day", sa.Text, nullable=False),
)

participants = sa.Table(
    "participants",
    metadata,
    # Random, so that a database restored from a backup never gives one person another's slots.
    sa.Column(
        "id", sa.BigInteger().with_variant(sa.Integer, "sqlite"), primary_key=True, autoincrement=False
    ),
    sa.Column("study", sa.Integer, nullable=False),
    sa.Column("role", sa.Text, nullable=False),
    sa.Column("label", sa.Text),
    sa.Column("code", sa.LargeBinary, nullable=False, unique=True),
    sa.Column("credential", sa.LargeBinary, unique=True),
    sa.Column("revoked", sa.Boolean, nullable=False, server_default=sa.false()),
    sa.Column("level", sa.Integer),
    # A JSON list with a `FirstDraw` for each round that it has taken a ticket for.
    sa.Column("rounds", sa.Text, nullable=False, server_default="[]"),
    sa.Column("device", sa.Text),
    # The rate limit: the minute of its latest ticket, and how many it took in that minute.
    sa.Column("minute", sa.BigInteger, nullable=False, server_default="0"),
    sa.Column("taken", sa.Integer, nullable=False, server_default="0"),
    sa.Column("stratum", sa.Integer, nullable=False, server_default="0"),
    # With the slot key it gives the code again. The first release's codes were random, and have none.
    sa.Column("salt", sa.LargeBinary),
    # How many invitations it has had.
    sa.Column("issue", sa.Integer, nullable=False, server_default="1"),
    sa.Column("joined_on", sa.Text),
    # The revision of the study that it last agreed to.
    sa.Column("consent", sa.Integer),
    sa.Column("consented_on", sa.Text),
    sa.Column("left_on", sa.Text),
    sa.UniqueConstraint("label", "study"),
    # Room on each page lets a ticket update its participant without touching an index.
    postgresql_with={"fillfactor": 80},
)

tickets = sa.Table(
    "tickets",
    metadata,
    sa.Column("id", sa.LargeBinary, primary_key=True),
    sa.Column("key", sa.LargeBinary, nullable=False),
    sa.Column("expires", sa.Double, nullable=False, index=True),
    sa.Column("collector_url", sa.Text, nullable=False),
    sa.Column("purpose", sa.Text, nullable=False),
    sa.Column("study", sa.Integer, nullable=False),
    sa.Column("participant", sa.BigInteger, nullable=False),
    sa.Column("round", sa.Integer),
    sa.Column("stratum", sa.Integer, nullable=False, server_default="0"),
    sqlite_with_rowid=False,
    # An expired key stays on disk until a vacuum, so vacuum after any deletion.
    postgresql_with={"autovacuum_vacuum_scale_factor": 0, "autovacuum_vacuum_threshold": 0},
)


def hashed(secret: bytes) -> bytes:
    """How codes and credentials are stored. They are long and random, so a fast hash is enough."""
    return sha256(secret).digest()


def identity(participant: int) -> str:
    """A participant's ID as people and clients see it."""
    return f"p{participant:016x}"
