"""The consent text. It comes from the pinned study and the device's own sums."""

from __future__ import annotations

from fractions import Fraction
from textwrap import fill
from typing import TYPE_CHECKING

from veilband.device.spending import figure
from veilband.privacy.odds import best_guess
from veilband.study import Attribute
from veilband.text import listed, percent_up, quoted

if TYPE_CHECKING:
    from veilband.device.terms import Terms

_WIDTH = 96


def consent_text(terms: Terms) -> str:
    study = terms.study
    sections = {
        "What it asks": [_asked(attribute) for attribute in study.attributes],
        "What leaves this device": [
            f"{_when(terms)} Noise is added here before a report is sent, and your true values are never "
            "sent or stored. Having no value is hidden like any other answer.",
        ],
        "What it costs in privacy (a smaller ε is more private)": [
            f"One report: ε = {figure(terms.epsilon)}, which is your weight {terms.weight} times the study's "
            f"{study.epsilon:g}.",
            f"The whole study: ε = {figure(terms.total)} in total, at most. {_meaning(terms.total)}",
            f"All your studies: ε = {figure(terms.home_total)}, of your cap of {figure(terms.cap)}.",
        ],
        "What is not covered": [
            "ε does not hide that you take part, when you report, or which weight you chose.",
            f"The authority ({terms.authority_url}) knows who you are, your weight and the rounds that you "
            f"report. The collector ({terms.collector_url}) sees noisy reports and your network address. "
            "Together they could tell which noisy reports are yours. ε holds even then.",
            "You can leave at any time. Reports already sent cannot be taken back.",
        ],
    }
    lines = [f"You are invited to the study {quoted(study.name)}."]
    for heading, points in sections.items():
        lines += ["", heading, *map(_point, points)]
    return "\n".join(lines)


def _point(text: str) -> str:
    return fill(
        text,
        _WIDTH,
        initial_indent="  - ",
        subsequent_indent="    ",
        break_long_words=False,
        break_on_hyphens=False,
    )


def _asked(attribute: Attribute) -> str:
    return f"{attribute.name}: {listed(attribute.categories)}"


def _when(terms: Terms) -> str:
    rounds = terms.study.rounds
    before = terms.study.per_device - terms.reports
    more = " more" if before else ""
    count = f"{terms.reports}{more} noisy report{'' if terms.reports == 1 else 's'}"
    earlier = f" You have made {before} before." if before else ""
    if rounds is None:
        return f"At most {count}.{earlier}"
    period = f"a {rounds.every} drawn at random from {rounds.start} to {rounds.end}"
    return f"At most {count}, each about {period}.{earlier}"


def _meaning(total: Fraction) -> str:
    certainty = percent_up(best_guess(total))
    if certainty > 99.9:
        return "That is very weak protection: your reports could make someone almost sure of an answer."
    return (
        "Someone who thought two answers equally likely for you could be at most "
        f"{certainty:g}% sure of either after seeing all your reports."
    )
