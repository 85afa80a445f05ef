"""The analyst: joins a study, sends encrypted queries and decrypts the answers."""

from __future__ import annotations

import os
from collections.abc import Iterable

import msgspec

from veilband.analyst import home as saved
from veilband.analyst.arguments import Day, Names, checked_query
from veilband.errors import VeilbandError
from veilband.homes import Home, home_folder
from veilband.privacy.plan import Plan
from veilband.protocol.client import Client, read_ca
from veilband.protocol.exchanges import Exchange, get_ticket, post, retrying
from veilband.protocol.invitation import Invitation
from veilband.protocol.messages import QUERIES, Envelope
from veilband.protocol.queries import Query
from veilband.protocol.sealing import Direction, seal, unseal
from veilband.results.result import Result
from veilband.stats.estimates import Answer
from veilband.study import Study

_ANSWER_SECONDS = 120
_LARGEST_ANSWER = 256 * 2**20


class Analyst:
    """Someone who may query one study. If the home holds several, `study` names which."""

    def __init__(self, home: Home = None, study: str | None = None) -> None:
        self.home = home_folder(home, "analyst")
        self._membership = saved.find(self.home, study)
        self.plan = Plan.from_json(self._membership.plan)

    @classmethod
    def join(
        cls, invitation: str, home: Home = None, ca_file: str | os.PathLike[str] | None = None
    ) -> Analyst:
        """Use an analyst's invitation. If this fails on the way, call it again with the same one."""
        folder = home_folder(home, "analyst")
        membership = saved.join(folder, Invitation.decode(invitation), read_ca(ca_file))
        return cls(folder, membership.key.full_name)

    @property
    def study(self) -> Study:
        return self.plan.study

    def query(
        self,
        attributes: Names | None = None,
        crosstabs: str | Iterable[Names] | None = None,
        start: Day = None,
        end: Day = None,
        by: str = "all",
        confidence: float = 0.95,
        assume_independent: bool = False,
    ) -> Result:
        """Estimate the named attributes and cross-tabs, or all of both if none is named.

        `start` and `end` are inclusive dates, and `by` is "all", "round", "week" or "month".
        `assume_independent` narrows the intervals, and is wrong if the choice of level depends on the values.
        Queries spend no privacy budget.
        """
        query = checked_query(
            self.study, attributes, crosstabs, start, end, by, confidence, assume_independent
        )
        content = Client(self._membership.ca, _ANSWER_SECONDS).run(retrying(lambda: self._ask(query)))
        try:
            answer = msgspec.json.decode(content, type=Answer)
        except (ValueError, msgspec.DecodeError, RecursionError) as error:
            raise VeilbandError(
                f"The collector's answer cannot be read ({error}). Upgrade Veilband."
            ) from None
        return Result(answer, query=query)

    def _ask(self, query: Query) -> Exchange[bytes]:
        member = self._membership
        ticket = yield from get_ticket(member.authority, member.credential, member.collector, "query")
        sealed = seal(ticket.id, ticket.key, Direction.QUERY, msgspec.json.encode(query))
        reply = yield from post(member.collector, QUERIES, sealed, Envelope, most_bytes=_LARGEST_ANSWER)
        return unseal(reply, ticket.key, Direction.ANSWER)

    def __repr__(self) -> str:
        return f"<analyst of the study {self.study.name!r}>"
