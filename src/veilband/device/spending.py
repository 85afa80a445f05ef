"""What a home has spent and promised, worked out from its events in exact fractions."""

from collections.abc import Iterable
from fractions import Fraction
from functools import lru_cache
from typing import Literal

import msgspec

from veilband.errors import StudyError
from veilband.homes import StudyKey
from veilband.study import Study
from veilband.text import quoted

DEFAULT_CAP = Fraction(8)

Settled = Literal["sent", "expired", "carried"]
"""How a spent round ended. A carried one was reported from another device, or from a copy of this home."""
Kind = Literal["cap", "join", "tighten", "close", "leave", "spend"] | Settled

_NOTHING = Fraction(0)
_fraction = lru_cache(maxsize=256)(Fraction)


class Account(msgspec.Struct):
    """One study's spending. It outlasts leaving."""

    pin: str = ""
    spent: Fraction = _NOTHING
    total: Fraction = _NOTHING
    """What counts toward the cap: the total agreed to, or only what was spent once no more can be."""
    rounds: dict[int, Kind] = msgspec.field(default_factory=dict)
    """The last event of each spent round. While that is the spend itself, the report is queued."""


class Spending(msgspec.Struct, frozen=True):
    cap: Fraction
    accounts: dict[StudyKey, Account]

    def account(self, key: StudyKey) -> Account:
        return self.accounts.get(key) or Account()

    def total(self, but: StudyKey | None = None) -> Fraction:
        return sum((account.total for key, account in self.accounts.items() if key != but), _NOTHING)


def replay(events: Iterable[tuple[Kind, str, str, int, str, str]]) -> Spending:
    """The spending, from each event's kind, authority, study, round, amount and pin."""
    cap = DEFAULT_CAP
    accounts: dict[StudyKey, Account] = {}
    for kind, authority, name, number, amount, pin in events:
        if kind == "cap":
            cap = _fraction(amount)
            continue
        key = StudyKey(authority, name)
        account = accounts.get(key) or accounts.setdefault(key, Account())
        if kind in ("join", "tighten"):
            account.pin, account.total = pin or account.pin, _fraction(amount)
        elif kind in ("close", "leave"):
            account.total = account.spent
        else:
            account.rounds[number] = kind
            if kind == "spend":
                account.spent += _fraction(amount)
                # Another device may have spent more than this one agreed to.
                account.total = max(account.total, account.spent)
    return Spending(cap, accounts)


def check_within_cap(study: Study) -> None:
    """Refuse a study that no wearer could join without raising the cap."""
    least = study.per_device * min(map(study.budget, range(len(study.levels))))
    if least > DEFAULT_CAP:
        raise StudyError(
            f"Even at its strictest level, the study {quoted(study.name)} costs a wearer ε = {figure(least)} "
            f"in all, and devices refuse more than {DEFAULT_CAP} by default. Lower `epsilon`, ask for fewer "
            "reports from each wearer, or offer a stricter level."
        )


def figure(amount: Fraction) -> str:
    """An amount of ε as people read it."""
    return f"{float(amount):.6g}" if (amount * 1000).denominator == 1 else f"{float(amount):.4g}"
