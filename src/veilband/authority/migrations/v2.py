"""Amendments, public groups, records of consent, draw tags, and invitations that can be shown again."""

import sqlalchemy as sa
from alembic import op

revision = "2"
down_revision = "1"


def upgrade() -> None:
    op.add_column("studies", sa.Column("revision", sa.Integer, nullable=False, server_default="0"))
    op.add_column("studies", sa.Column("closed", sa.Boolean, nullable=False, server_default=sa.false()))
    op.create_table(
        "amendments",
        sa.Column("study", sa.Integer, primary_key=True),
        sa.Column("revision", sa.Integer, primary_key=True),
        sa.Column("document", sa.LargeBinary, nullable=False),
        sa.Column("day", sa.Text, nullable=False),
    )
    for table in ("participants", "tickets"):
        op.add_column(table, sa.Column("stratum", sa.Integer, nullable=False, server_default="0"))
    for column in (
        sa.Column("salt", sa.LargeBinary),
        sa.Column("issue", sa.Integer, nullable=False, server_default="1"),
        sa.Column("joined_on", sa.Text),
        sa.Column("consent", sa.Integer),
        sa.Column("consented_on", sa.Text),
        sa.Column("left_on", sa.Text),
    ):
        op.add_column("participants", column)
    # Every device so far agreed to the study as it was registered, and reported at its one level.
    # So at level 2, the rounds [0,5] become [[0,2],[5,2]].
    op.execute(
        """
        UPDATE participants SET consent = 0, rounds = CASE rounds WHEN '[]' THEN rounds ELSE
            '[' || replace(rtrim(rounds, ']'), ',', ',' || level || '],[') || ',' || level || ']]' END
        WHERE level IS NOT NULL
        """
    )
