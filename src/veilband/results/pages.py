"""HTML: the templates that the report and the dashboard share, and the report itself."""

import re
from base64 import b64encode
from collections.abc import Sequence
from functools import cache, partial
from hashlib import sha256
from importlib.resources import files

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined
from markupsafe import Markup
from plotly.offline import get_plotlyjs

from veilband.results import cards
from veilband.results.cards import Card
from veilband.results.method import method
from veilband.results.rows import ResultRows
from veilband.results.table_one import table_one
from veilband.results.views import View
from veilband.text import listed

_GRID_BYTES = 5 * 10**6
"""The most for one set of cards. A report has four sets, and Plotly adds 5 MB."""

_LEAST_ROW_BYTES = 50
_ROWS_WHEN_CUT = 100


def templates(*packages: str) -> Environment:
    """The shared templates, and those in the `web` folders of other packages. All text is escaped."""
    environment = Environment(
        loader=ChoiceLoader([PackageLoader(package, "web") for package in (__package__, *packages)]),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    # Plotly adds styles for maps unless it finds their element. The content policy would block them, loudly.
    environment.globals["unwanted_styles"] = re.findall(r'getElementById\("([0-9a-f]{64})"\)', chart_script())
    environment.globals["grid"] = partial(_grid, environment)
    return environment


def web_file(package: str, name: str) -> str:
    return (files(package) / "web" / name).read_text(encoding="utf-8")


def stylesheet() -> str:
    return web_file(__package__, "page.css")


@cache
def chart_script() -> str:
    """Plotly's JavaScript, from its own package, and ours that calls it."""
    return f"{get_plotlyjs()}\n{web_file(__package__, 'cards.js')}"


def content_policy(scripts: str, styles: str) -> str:
    """A content security policy that allows the given sources and what Plotly needs, and nothing else."""
    # Plotly fills an empty style element, sets bold text by a style attribute and paints heat maps as images.
    return (
        f"default-src 'none'; script-src {scripts}; style-src {styles} {_digest('')}; "
        f"style-src-attr 'unsafe-hashes' {_digest('font-weight:bold')} {_digest('')}; "
        "img-src data:; base-uri 'none'; form-action 'none'"
    )


def report(result: ResultRows) -> str:
    script, style = chart_script(), stylesheet()
    sections = {
        "By group": table_one(result),
        "Estimates": cards.attribute_cards(result),
        "Cross-tabs": cards.crosstab_cards(result),
        "Participation": cards.participation_cards(result),
    }
    shown = [card for each in sections.values() for card in each]
    return (
        templates()
        .get_template("report.html")
        .render(
            title=result.study.title,
            view=View(result.summary, shown, result.findings(), result.notes()),
            sections=sections,
            has_truth=len(result.truth),
            method=method(result),
            policy=content_policy(_digest(script), _digest(style)),
            script=script,
            style=style,
        )
    )


def _grid(environment: Environment, shown: Sequence[Card]) -> Markup:
    """Cards in a bounded number of bytes. When the room runs out, tables are cut, and then cards left out."""
    render = environment.get_template("parts.html").module.card  # type: ignore[attr-defined]
    parts, room, notice = [], _GRID_BYTES, Markup()
    for at, card in enumerate(shown):
        # Half of the room stays for the cards to come.
        allowed = room if at == len(shown) - 1 else room // 2
        rows = sum(len(table.rows) for table in card.tables)
        part = render(card) if rows * _LEAST_ROW_BYTES < allowed else None
        if part is None or len(part.encode()) > allowed:
            part = render(card, _ROWS_WHEN_CUT)
        if (room := room - len(part.encode())) < 0:
            notice = Markup(
                '<p class="notice">To keep this page small, it leaves out {:,} of {:,} charts and their '
                "tables, for {}. Ask for fewer attributes, cross-tabs or periods at a time.</p>"
            ).format(
                len(shown) - at, len(shown), listed(list(dict.fromkeys(each.title for each in shown[at:])))
            )
            break
        parts.append(part)
    return notice + Markup('<div class="cards">{}</div>').format(Markup().join(parts))


def _digest(source: str) -> str:
    return f"'sha256-{b64encode(sha256(source.encode()).digest()).decode()}'"
