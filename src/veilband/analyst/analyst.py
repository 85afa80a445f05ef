"""The analyst: joins a study, sends encrypted queries and decrypts the answers."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from typing import TypeVar

import msgspec

from veilband.analyst import home as saved
from veilband.analyst.arguments import Day, Names, attribute_names, crosstab_names, grouping
from veilband.errors import DataError, VeilbandError
from veilband.homes import Home, home_folder
from veilband.privacy.plan import PLAN_VERSION
from veilband.protocol.client import Client, read_ca
from veilband.protocol.exchanges import Exchange, Unreachable, get_ticket, post, read_standing, retrying
from veilband.protocol.invitation import Invitation, read_plan
from veilband.protocol.joining import as_amended
from veilband.protocol.messages import QUERIES, Envelope
from veilband.protocol.queries import Query, TooLarge, categories_among, select
from veilband.protocol.sealing import Direction, seal, unseal
from veilband.results.result import Result
from veilband.stats.estimates import Answer
from veilband.stats.tails import normal_reach
from veilband.study import Study
from veilband.study.rounds import as_date
from veilband.text import quoted

_ANSWER_SECONDS = 120
_LARGEST_ANSWER = 256 * 2**20

T = TypeVar("T")


class Analyst:
    """Someone who may query one study. If the home holds several, `study` names which."""

    def __init__(self, home: Home = None, study: str | None = None) -> None:
        self.home = home_folder(home, "analyst")
        self._take_up(saved.find(self.home, study))
        self.study = self.plan.study
        """With the amendments that the latest query met."""

    @classmethod
    def join(
        cls, invitation: str, home: Home = None, ca_file: str | os.PathLike[str] | None = None
    ) -> Analyst:
        """Use an analyst's invitation. If this fails on the way, call it again with the same one."""
        folder = home_folder(home, "analyst")
        membership = saved.join(folder, Invitation.decode(invitation), read_ca(ca_file))
        return cls(folder, membership.key.full_name)

    def query(
        self,
        attributes: Names | None = None,
        crosstabs: str | Iterable[Names] | None = None,
        start: Day = None,
        end: Day = None,
        by: str = "all",
        confidence: float = 0.95,
        assume_independent: bool = False,
        among: Mapping[str, object] | None = None,
        figures: bool = True,
    ) -> Result:
        """Estimate the named attributes and cross-tabs, or all of both if none is named.

        `start` and `end` are inclusive dates, and `by` is "all", "round", "week" or "month".
        `assume_independent` narrows the intervals, and is wrong if the choice of level depends on the values.
        `among` keeps to public groups, such as {"arm": "control"}. Without `figures` the answer is shorter,
        and the result has no `share` or `mean`. Queries spend no privacy budget.
        """
        # Read again, since the home may hold a newer credential by now.
        self._take_up(saved.find(self.home, self._membership.key.full_name))
        normal_reach(confidence)  # Refuses a bad confidence before a ticket is asked for.
        if assume_independent not in (True, False):
            raise DataError(f"assume_independent cannot be {quoted(assume_independent)}. Give True or False.")
        query = Query(
            attributes=None if attributes is None else attribute_names(self.study, attributes),
            crosstabs=None if crosstabs is None else crosstab_names(self.study, crosstabs),
            start=None if start is None else as_date(start, "start"),
            end=None if end is None else as_date(end, "end"),
            by=grouping(self.study, by),
            confidence=float(confidence),
            assume_independent=bool(assume_independent),
            among={name: tuple(each) for name, each in categories_among(among, self.study).items()},
            tally=bool(figures),
            version=PLAN_VERSION,
        )
        client = Client(self._membership.ca, _ANSWER_SECONDS)
        if (rounds := self.study.rounds) and query.start and query.start > rounds.end:
            # The end may have been moved.
            standing = client.run(
                _from("authority", read_standing(self._membership.authority, self._membership.credential))
            )
            self.study = as_amended(self._membership.plan, standing.study.amended)
        query, caption = _fitted(query, self.study)
        content = client.run(retrying(lambda: self._ask(query)))
        try:
            answer = msgspec.json.decode(content, type=Answer)
        except (ValueError, msgspec.DecodeError, RecursionError) as error:
            raise VeilbandError(
                f"The collector's answer cannot be read ({error}). Upgrade Veilband."
            ) from None
        result = Result(answer, query=query, caption=caption)
        self.study = result.study
        return result

    def _take_up(self, membership: saved.Membership) -> None:
        self._membership, self.plan = membership, read_plan(membership.plan)

    def _ask(self, query: Query) -> Exchange[bytes]:
        member = self._membership
        ticket = yield from _from(
            "authority", get_ticket(member.authority, member.credential, member.collector, "query")
        )
        sealed = seal(ticket.id, ticket.key, Direction.QUERY, msgspec.json.encode(query))
        reply = yield from _from(
            "collector", post(member.collector, QUERIES, sealed, Envelope, most_bytes=_LARGEST_ANSWER)
        )
        return unseal(reply, ticket.key, Direction.ANSWER)

    def __repr__(self) -> str:
        return f"<analyst of the study {self.study.name!r}>"


def _fitted(query: Query, study: Study) -> tuple[Query, str]:
    """A checked query. Cross-tabs that nobody named are left out if they do not fit, and a line says so."""
    try:
        select(query, study)
    except TooLarge:
        if query.crosstabs is not None:
            raise
        select(query := msgspec.structs.replace(query, crosstabs=()), study)
        return query, "Without the cross-tabs, which are too large to come together: ask for them by name"
    return query, ""


def _from(service: str, exchange: Exchange[T]) -> Exchange[T]:
    """An exchange whose failure names the service."""
    try:
        return (yield from exchange)
    except Unreachable as error:
        raise Unreachable(f"The {service} did not answer. {error}", error.retry, error.retry_after) from None
