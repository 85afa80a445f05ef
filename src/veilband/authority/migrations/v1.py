"""The authority's first format."""

import sqlalchemy as sa
from alembic import op

revision = "1"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "collectors",
        sa.Column("url", sa.Text, primary_key=True),
        sa.Column("credential", sa.LargeBinary, nullable=False),
        sa.Column("old_credential", sa.LargeBinary),
    )
    op.create_table(
        "studies",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("name", sa.Text, nullable=False, unique=True),
        sa.Column("plan", sa.LargeBinary, nullable=False),
        sa.Column("collector_url", sa.Text, nullable=False),
        sa.Column("slot_check", sa.LargeBinary, nullable=False),
    )
    row_number = sa.BigInteger().with_variant(sa.Integer, "sqlite")
    op.create_table(
        "participants",
        sa.Column("id", row_number, primary_key=True, autoincrement=False),
        sa.Column("study", sa.Integer, nullable=False),
        sa.Column("role", sa.Text, nullable=False),
        sa.Column("label", sa.Text),
        sa.Column("code", sa.LargeBinary, nullable=False, unique=True),
        sa.Column("credential", sa.LargeBinary, unique=True),
        sa.Column("revoked", sa.Boolean, nullable=False, server_default=sa.false()),
        sa.Column("level", sa.Integer),
        sa.Column("rounds", sa.Text, nullable=False, server_default="[]"),
        sa.Column("device", sa.Text),
        sa.Column("minute", sa.BigInteger, nullable=False, server_default="0"),
        sa.Column("taken", sa.Integer, nullable=False, server_default="0"),
        sa.UniqueConstraint("label", "study"),
    )
    op.create_table(
        "tickets",
        sa.Column("id", sa.LargeBinary, primary_key=True),
        sa.Column("key", sa.LargeBinary, nullable=False),
        sa.Column("expires", sa.Double, nullable=False, index=True),
        sa.Column("collector_url", sa.Text, nullable=False),
        sa.Column("purpose", sa.Text, nullable=False),
        sa.Column("study", sa.Integer, nullable=False),
        sa.Column("participant", sa.BigInteger, nullable=False),
        sa.Column("round", sa.Integer),
        sqlite_with_rowid=False,
    )
    if op.get_bind().dialect.name == "postgresql":
        # Room on each page lets a ticket update its participant without touching an index.
        op.execute("ALTER TABLE participants SET (fillfactor = 80)")
        # An expired key stays on disk until a vacuum, so vacuum after any deletion.
        op.execute(
            "ALTER TABLE tickets SET (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 0)"
        )
