"""The tallies of released reports, by round and stratum.

Their sums over rounds, over strata and over both are kept too, so that the usual queries read few rows.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from itertools import product
from typing import Any, NamedTuple

import sqlalchemy as sa

from veilband.collector.pages import encode
from veilband.collector.schema import tallies
from veilband.collector.statements import lookup, upsert
from veilband.collector.studies import StoredStudy
from veilband.errors import ReportError
from veilband.service.batches import apply
from veilband.stats.tally import Counts, Tally
from veilband.study import limits

_ALL = -1
_ROWS_AT_ONCE = 256

_READ = lookup(tallies)
_WRITE = upsert(tallies.c.counts)
_IS_SUM = (tallies.c.round == _ALL) | (tallies.c.stratum == _ALL)

_Key = tuple[int, int, int]
"""A stratum, a round and a page."""
_Rows = dict[_Key, Counts]


class Scope(NamedTuple):
    """Some of a study's reports. None stands for all rounds, or for all strata as one."""

    rounds: range | None
    strata: Sequence[int] | None


def add(connection: sa.Connection, study: StoredStudy, by_round: Mapping[int, Tally]) -> None:
    """The caller holds the study's lock."""
    added: _Rows = {}
    for number, tally in by_round.items():
        for key, counts in _rows_of(study, number, tally).items():
            _add_to(added, _with_sums(study, key), counts)
    for _, stratum, number, page, content in apply(connection, _READ, [(study.id, *key) for key in added]):
        _add_to(added, [(stratum, number, page)], study.pages.decode(page, content))
    _write(connection, study, added)


def read(connection: sa.Connection, study: StoredStudy, scope: Scope, by_stratum: bool = False) -> Tally:
    """The scope's rounds, pooled. Unless `by_stratum`, its strata are pooled too, as stratum 0."""
    found: defaultdict[int, dict[int, Counts]] = defaultdict(dict)
    chosen = sa.select(tallies.c.stratum, tallies.c.page, tallies.c.counts).where(_within(study, scope))
    for rows in connection.execute(chosen.execution_options(yield_per=_ROWS_AT_ONCE)).partitions():
        alike = defaultdict(list)
        for stratum, page, content in rows:
            alike[stratum if by_stratum else 0, page, len(content)].append(content)
        for (stratum, page, _), contents in alike.items():
            found[stratum][page] = study.pages.decode(page, *contents) + found[stratum].get(page, 0)
    return Tally(study.plan, {stratum: study.pages.to_questions(pages) for stratum, pages in found.items()})


def count_rows(connection: sa.Connection, study: StoredStudy, scope: Scope) -> int:
    """How many pages `read` would go through."""
    return connection.execute(sa.select(sa.func.count()).where(_within(study, scope))).scalar_one()


def tallied_rounds(connection: sa.Connection, study: StoredStudy, strata: Sequence[int] | None) -> set[int]:
    chosen = _within(study, Scope(range(limits.ROUNDS), strata))
    return set(connection.scalars(sa.select(tallies.c.round).where(chosen).distinct()))


def replace_round(
    connection: sa.Connection, study: StoredStudy, number: int, whole: Tally, less: Tally
) -> bool:
    """Set a round's tally to one less another, unless it cannot be a part. The caller holds the lock."""
    rows = _rows_of(study, number, whole)
    for key, counts in _rows_of(study, number, less).items():
        _add_to(rows, [key], -counts)
    if any(counts.min() < 0 for counts in rows.values()):
        return False
    connection.execute(tallies.delete().where(tallies.c.study == study.id, tallies.c.round == number))
    _write(connection, study, {key: counts for key, counts in rows.items() if counts.any()})
    replace_sums(connection, study)
    return True


def sums_agree(connection: sa.Connection, study: StoredStudy) -> bool:
    expected = {key: encode(counts) for key, counts in _sums(connection, study).items()}
    return expected == {tuple(key): content for *key, content in _stream(connection, study, _IS_SUM)}


def replace_sums(connection: sa.Connection, study: StoredStudy) -> None:
    """The caller holds the study's lock."""
    connection.execute(tallies.delete().where(tallies.c.study == study.id, _IS_SUM))
    _write(connection, study, _sums(connection, study))


def _sums(connection: sa.Connection, study: StoredStudy) -> _Rows:
    sums: _Rows = {}
    for stratum, number, page, content in _stream(connection, study, ~_IS_SUM):
        # A damaged page joins the sums when its own round is repaired.
        with suppress(ReportError):
            key = (stratum, number, page)
            _add_to(sums, _with_sums(study, key) - {key}, study.pages.decode(page, content))
    return sums


def _stream(connection: sa.Connection, study: StoredStudy, where: sa.ColumnElement[bool]) -> Iterable[Any]:
    chosen = sa.select(*list(tallies.c)[1:]).where(tallies.c.study == study.id, where)
    return connection.execute(chosen.execution_options(yield_per=_ROWS_AT_ONCE))


def _within(study: StoredStudy, scope: Scope) -> sa.ColumnElement[bool]:
    rounds = scope.rounds or [_all_rounds(study)]
    strata = [_all_strata(study)] if scope.strata is None else scope.strata
    return sa.and_(
        tallies.c.study == study.id,
        tallies.c.stratum.in_(strata),
        tallies.c.round.between(rounds[0], rounds[-1]),
    )


def _all_rounds(study: StoredStudy) -> int:
    return _ALL if study.plan.study.rounds else 0


def _all_strata(study: StoredStudy) -> int:
    return _ALL if study.plan.study.groups else 0


def _with_sums(study: StoredStudy, key: _Key) -> set[_Key]:
    stratum, number, page = key
    return set(product((stratum, _all_strata(study)), (number, _all_rounds(study)), (page,)))


def _rows_of(study: StoredStudy, number: int, tally: Tally) -> _Rows:
    return {
        (stratum, number, page): counts
        for stratum, questions in tally.strata.items()
        for page, counts in study.pages.from_questions(questions).items()
    }


def _add_to(rows: _Rows, keys: Iterable[_Key], counts: Counts) -> None:
    for key in keys:
        rows[key] = rows[key] + counts if key in rows else counts


def _write(connection: sa.Connection, study: StoredStudy, rows: _Rows) -> None:
    changed = [(study.id, *key, encode(counts)) for key, counts in rows.items()]
    for start in range(0, len(changed), _ROWS_AT_ONCE):
        apply(connection, _WRITE, changed[start : start + _ROWS_AT_ONCE])
