"""The collector's tables. None has a place for an identity, ticket, address, time or serial number."""

import sqlalchemy as sa

metadata = sa.MetaData()

studies = sa.Table(
    "studies",
    metadata,
    sa.Column("id", sa.Integer, primary_key=True),
    sa.Column("pin", sa.LargeBinary, nullable=False, unique=True),
    sa.Column("plan", sa.LargeBinary, nullable=False),
)

reports = sa.Table(
    "reports",
    metadata,
    sa.Column("study", sa.Integer, primary_key=True),
    sa.Column("round", sa.Integer, primary_key=True),
    sa.Column("slot", sa.LargeBinary, primary_key=True),
    sa.Column("report", sa.LargeBinary, nullable=False),
)

# A question's tally is the sum over its stripes.
tallies = sa.Table(
    "tallies",
    metadata,
    sa.Column("study", sa.Integer, primary_key=True),
    sa.Column("round", sa.Integer, primary_key=True),
    sa.Column("question", sa.Integer, primary_key=True),
    sa.Column("stripe", sa.Integer, primary_key=True),
    # Each cell's support, then the number of answers: eight bytes each, low byte first.
    sa.Column("counts", sa.LargeBinary, nullable=False),
)

# A writer locks the first free row here, and then has that stripe's tallies to itself.
stripes = sa.Table(
    "stripes", metadata, sa.Column("stripe", sa.Integer, primary_key=True, autoincrement=False)
)

# A round with a row here takes no more reports. Once it has a file, its reports may leave the database.
archives = sa.Table(
    "archives",
    metadata,
    sa.Column("study", sa.Integer, primary_key=True),
    sa.Column("round", sa.Integer, primary_key=True),
    sa.Column("file", sa.Text),
    sa.Column("sha256", sa.LargeBinary),
)
