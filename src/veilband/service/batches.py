"""One statement for a whole group of requests, which reads the group's rows as a table.

PostgreSQL gets the rows as one JSON parameter. SQLite, whose JSON is slow, calls back for each cell.
SQLAlchemy's `executemany` would cost a ticket more than all its other work in the database.
"""

import sqlite3
from collections import namedtuple
from collections.abc import Sequence
from functools import lru_cache, partial
from itertools import chain
from typing import Any

import msgspec
import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import Insert, insert  # SQLite spells ON CONFLICT the same way.
from sqlalchemy.exc import DBAPIError
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.pool import ConnectionPoolEntry
from sqlalchemy.sql.compiler import SQLCompiler

Row = tuple[Any, ...]


class _ByDialect(sa.FunctionElement[Any]):
    """The first of two expressions in SQLite, and the second in PostgreSQL."""

    inherit_cache = True


@compiles(_ByDialect)
def _spell(element: _ByDialect, compiler: SQLCompiler, **options: Any) -> str:
    sqlite, postgres = element.clauses
    return compiler.process(sqlite if compiler.dialect.name == "sqlite" else postgres, **options)


def batch_of(*columns: sa.ColumnElement[Any]) -> sa.Subquery:
    """The table of the rows given to `apply`, with the names and types of these columns."""
    rows = _ByDialect(sa.text("json_each(:rows)"), sa.text("jsonb_array_elements(CAST(:rows AS jsonb))"))
    cells = []
    for at, column in enumerate(columns):
        text = sa.text(f"value->>{at}")
        binary = isinstance(column.type, sa.LargeBinary)
        parsed = sa.func.decode(text, sa.text("'base64'")) if binary else sa.cast(text, column.type)
        cell = _ByDialect(sa.text(f"batch_cell(value + {at})"), parsed)
        cells.append(sa.type_coerce(cell, column.type).label(column.name))
    return sa.select(*cells).select_from(rows).subquery("batch")


def insertion(*columns: sa.Column[Any]) -> Insert:
    """Insert a batch into these columns of one table."""
    # Without a WHERE, SQLite would read ON CONFLICT as the ON of a join.
    rows = sa.select(batch_of(*columns)).where(sa.true())
    return insert(columns[0].table).from_select(columns, rows, include_defaults=False)


def among(column: sa.ColumnElement[Any], values: sa.Select[Any]) -> sa.ColumnElement[bool]:
    """`column IN values`, always by the column's index, even if statistics say that its table is empty."""
    return _ByDialect(column.in_(values), column == sa.any_(sa.func.array(values.scalar_subquery())))


def offer_cells(driver: sqlite3.Connection, pooled: ConnectionPoolEntry) -> None:
    """Let SQLite fetch a batch's cells by their places. A row is then the place of its first cell."""
    cells = pooled.info["cells"] = list[Any]()
    driver.create_function("batch_cell", 1, cells.__getitem__, deterministic=True)


def apply(
    connection: sa.Connection, statement: sa.ClauseElement, rows: Sequence[Row] | None = None
) -> list[Any]:
    """Run a statement, over a batch if it has one. Its rows have named cells, of the driver's own types.

    SQLAlchemy compiles it and lends the connection. Its own execution would make a ticket and upload a
    tenth dearer.
    """
    if rows is not None and not rows:
        return []
    dialect, pooled = connection.dialect, connection.connection
    driver: Any = pooled.driver_connection
    text, constants, order, as_row = _compiled(statement, dialect)
    cells = pooled.info.get("cells", [])
    try:
        if dialect.name == "postgresql":
            # psycopg keeps a statement's converters for as long as its cursor runs no other.
            cursor: Any = pooled.info.get(text) or pooled.info.setdefault(text, driver.cursor(binary=True))
            cursor.execute(text, constants | {"rows": msgspec.json.encode(rows).decode()})
        else:
            cells += chain.from_iterable(rows or ())
            values = constants | {"rows": rows and str([*range(0, len(cells), len(rows[0]))])}
            cursor = driver.execute(text, [values[name] for name in order])
        return list(map(as_row, cursor.fetchall())) if as_row else []
    except dialect.loaded_dbapi.Error as error:
        if lost := dialect.is_disconnect(error, pooled, None):
            connection.invalidate()
        raise DBAPIError(None, None, error, connection_invalidated=lost) from None
    finally:
        cells.clear()


@lru_cache(maxsize=256)
def _compiled(statement: Any, dialect: sa.Dialect) -> tuple[str, dict[str, Any], list[str], Any]:
    compiled = statement.compile(dialect=dialect).construct_expanded_state({"rows": None})
    names = getattr(statement, "exported_columns", {}).keys()
    as_row = partial(tuple.__new__, namedtuple("Row", names, rename=True)) if names else None
    return compiled.statement, compiled.parameters, compiled.positiontup or [], as_row
