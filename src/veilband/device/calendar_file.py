"""A wearer's dates as an iCalendar file (RFC 5545), since no server knows a secret schedule.

Calendars are often synced and shared, so the entries do not name the study.
"""

from hashlib import sha256
from urllib.parse import quote

from veilband.device.ledger import Ledger, Membership
from veilband.device.status import rounds_of
from veilband.text import span

_LONGEST_LINE = 74


def calendar_of(ledger: Ledger, member: Membership, url: str | None = None) -> str:
    """An all-day entry for each round that is due or to come. `url` is where the wearer reports."""
    lines = ["BEGIN:VCALENDAR", "VERSION:2.0", "PRODID:-//Veilband//Device//EN"]
    for each in rounds_of(member, ledger.spending().account(member.key), ledger.today):
        if each.state not in ("due", "to come"):
            continue
        days = span(each.first_day, each.last_day)
        lines += [
            "BEGIN:VEVENT",
            # The same on every export, so that importing the file again makes no second entry.
            f"UID:{sha256(f'{member.credential}/{each.number}'.encode()).hexdigest()[:32]}",
            f"DTSTAMP:{ledger.today:%Y%m%d}T000000Z",
            f"DTSTART;VALUE=DATE:{max(each.come_back or ledger.today, ledger.today):%Y%m%d}",
            "SUMMARY:Send your study report",
            f"DESCRIPTION:A report is due{days and ' about '}{days}. Send it even if you have no data.",
            *([f"URL:{_as_uri(url)}"] if url else []),
            "TRANSP:TRANSPARENT",
            "BEGIN:VALARM",
            "ACTION:DISPLAY",
            "DESCRIPTION:Send your study report",
            "TRIGGER:PT9H",
            "END:VALARM",
            "END:VEVENT",
        ]
    return "".join(f"{_folded(line)}\r\n" for line in [*lines, "END:VCALENDAR"])


def _as_uri(url: str) -> str:
    return quote(url, safe="%/:?#[]@!$&'()*+,;=")


def _folded(line: str) -> str:
    return "\r\n ".join(line[at : at + _LONGEST_LINE] for at in range(0, len(line), _LONGEST_LINE))
