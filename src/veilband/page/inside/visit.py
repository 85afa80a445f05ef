"""One visit to the page: whose link it is, which home is theirs, and which action a press means."""

import datetime as dt
from collections.abc import Callable
from pathlib import Path
from urllib.parse import urldefrag, urlsplit

from msgspec import Struct, structs

from veilband.device import home
from veilband.device.joining import membership_by
from veilband.device.ledger import Departure, Ledger, Membership
from veilband.device.membership import tell_departure
from veilband.device.terms import CannotJoin
from veilband.errors import VeilbandError
from veilband.page.inside import joining, membership, problems
from veilband.page.inside.occasion import Occasion
from veilband.page.inside.overview import overview
from veilband.page.inside.reporting import Reporting
from veilband.page.inside.saved import Saved
from veilband.page.inside.screens import Screen
from veilband.progress import Progress
from veilband.protocol.exchanges import Exchange
from veilband.protocol.invitation import Invitation

_Shown = Screen | Exchange[Screen]


class Press(Struct, tag=True):
    action: str
    url: str
    today: tuple[int, int, int]
    saved: str
    """What the browser has stored, read under a lock that keeps other tabs out until the next screen."""
    fields: dict[str, str] = {}


class Visit:
    def __init__(self, picked: Path, progress: Progress) -> None:
        self.saved = Saved()
        self.origins: list[str] = []
        """Those of the two services, once both are known."""
        self._link = ""
        self._title = ""
        self._home_to_join = 0
        self._joining: joining.Joining | None = None
        self._reporting = Reporting(picked, progress)

    def press(self, press: Press) -> Exchange[Screen]:
        try:
            self.saved.restore(press.saved)
            screen = yield from self._with_link(press)
        except VeilbandError as error:
            screen = problems.screen_for(error)
        return structs.replace(screen, study=self._title)

    def _with_link(self, press: Press) -> Exchange[Screen]:
        page_url, secret = urldefrag(press.url)
        self._link = self._link or (f"#{secret}" if secret else self.saved.link)
        try:
            invitation = Invitation.decode(self._link)
        except VeilbandError:
            return problems.stop("broken-link" if self._link else "no-link")
        if invitation.role != "device":
            return problems.stop("analyst-link")
        self._home_to_join += press.action == "someone_else"
        today = dt.date(*press.today)
        with home.opened(self._home_for(invitation, today), create=True) as connection:
            now = Occasion(Ledger(connection, today), invitation, page_url, press.fields)
            try:
                if member := membership_by(now.ledger, invitation):
                    return (yield from self._as_member(press.action, now, member))
                return (yield from self._as_newcomer(press.action, now))
            finally:
                self._remember(now)

    def _home_for(self, invitation: Invitation, today: dt.date) -> Path:
        """The home that this link has joined, or else the one that it would join."""
        homes = self.saved.homes()
        for index, folder in enumerate(homes):
            with home.opened(folder) as connection:
                if _holds(Ledger(connection, today), invitation):
                    self._home_to_join = index
        return [*homes, self.saved.next_home()][min(self._home_to_join, len(homes))]

    def _remember(self, now: Occasion) -> None:
        """Keep the link, so that the calendar's address is enough. With several, it could open another's."""
        if len(self.saved.homes()) > 1 or len(now.ledger.memberships()) > 1:
            self.saved.link = ""
        elif _holds(now.ledger, now.invitation):
            self.saved.link = self._link
        elif self.saved.link == self._link:
            self.saved.link = ""

    def _as_member(self, action: str, now: Occasion, member: Membership) -> Exchange[Screen]:
        self._know(member.study.title, member.key.authority, member.collector)
        report = self._reporting
        actions = _by_name(
            *(overview, membership.calendar, membership.stricter, membership.tighten),
            *(membership.leaving, membership.leave, report.method, report.source, report.pick),
            *(report.read, report.values, report.check, report.send),
        )
        # Also for a press on a joining screen, after another tab has joined.
        return _finished(actions.get(action, membership.arrive)(now, member))

    def _as_newcomer(self, action: str, now: Occasion) -> Exchange[Screen]:
        if steps := self._joining:
            actions = _by_name(
                steps.about, steps.sends, steps.risks, steps.setting, steps.terms, steps.decline, steps.agree
            )
            if action in actions:
                return (yield from _finished(actions[action](now)))
        # Also for a member's press, after the browser has cleared its storage.
        departure = _departure(now.ledger, now.invitation)
        if departure and not (yield from tell_departure(now.ledger, departure)):
            return membership.left_untold()
        try:
            self._joining = yield from joining.look(now)
        except CannotJoin as error:
            if error.reason == "other-participant":
                return joining.shared_browser()
            raise
        proposal = self._joining.proposal
        self._know(proposal.study.title, proposal.key.authority, proposal.opened.offer.collector_url)
        return self._joining.first(now)

    def _know(self, title: str, *service_urls: str) -> None:
        self._title = title
        self.origins = [f"{parts.scheme}://{parts.netloc}" for parts in map(urlsplit, service_urls)]


def _holds(ledger: Ledger, invitation: Invitation) -> bool:
    return bool(membership_by(ledger, invitation) or _departure(ledger, invitation))


def _departure(ledger: Ledger, invitation: Invitation) -> Departure | None:
    """Set if the holder of this link has left, and the authority has yet to hear it."""
    return next((each for each in ledger.departures() if each.credential == invitation.link_credential), None)


def _by_name(*actions: Callable[..., _Shown]) -> dict[str, Callable[..., _Shown]]:
    return {action.__name__: action for action in actions}


def _finished(outcome: _Shown) -> Exchange[Screen]:
    return outcome if isinstance(outcome, Screen) else (yield from outcome)
