"""The collector's first format."""

import sqlalchemy as sa
from alembic import op

revision = "1"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "studies",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("pin", sa.LargeBinary, nullable=False, unique=True),
        sa.Column("plan", sa.LargeBinary, nullable=False),
    )
    # A rowid would number the reports in their order of arrival.
    _create_by_round(
        "reports",
        sa.Column("slot", sa.LargeBinary, primary_key=True),
        sa.Column("report", sa.LargeBinary, nullable=False),
    )
    _create_by_round(
        "tallies",
        sa.Column("question", sa.Integer, primary_key=True),
        sa.Column("stripe", sa.Integer, primary_key=True),
        sa.Column("counts", sa.LargeBinary, nullable=False),
    )
    _create_by_round("archives", sa.Column("file", sa.Text), sa.Column("sha256", sa.LargeBinary))
    stripes = op.create_table(
        "stripes", sa.Column("stripe", sa.Integer, primary_key=True, autoincrement=False)
    )
    op.bulk_insert(stripes, [{"stripe": stripe} for stripe in range(64)])
    if op.get_bind().dialect.name == "postgresql":
        # Room on each page lets a tally change without touching its index.
        op.execute("ALTER TABLE tallies SET (fillfactor = 50)")


def _create_by_round(name: str, *columns: sa.schema.SchemaItem) -> None:
    op.create_table(
        name,
        sa.Column("study", sa.Integer, primary_key=True),
        sa.Column("round", sa.Integer, primary_key=True),
        *columns,
        sqlite_with_rowid=False,
    )
