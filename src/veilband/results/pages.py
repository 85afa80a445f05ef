"""HTML: the templates that the report and the dashboard share, and the report itself."""

from base64 import b64encode
from hashlib import sha256
from importlib.resources import files

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined
from plotly.offline import get_plotlyjs

from veilband.results import cards
from veilband.results.method import method
from veilband.results.rows import ResultRows
from veilband.results.tables import coverage


def templates(*packages: str) -> Environment:
    """The shared templates, and those in the `web` folders of other packages. All text is escaped."""
    return Environment(
        loader=ChoiceLoader([PackageLoader(package, "web") for package in (__package__, *packages)]),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )


def web_file(package: str, name: str) -> str:
    return (files(package) / "web" / name).read_text(encoding="utf-8")


def stylesheet() -> str:
    return web_file(__package__, "page.css")


def chart_script() -> str:
    """Plotly's JavaScript, from its own package, and ours that calls it."""
    return f"{get_plotlyjs()}\n{web_file(__package__, 'charts.js')}"


def content_policy(scripts: str, styles: str) -> str:
    """A content security policy that allows the given sources and what Plotly needs, and nothing else."""
    # Plotly fills an empty style element, sets bold text with a style attribute and paints heat maps as
    # images. It also brings styles for maps, which are not needed and stay blocked.
    return (
        f"default-src 'none'; script-src {scripts}; style-src {styles} {_digest('')}; "
        f"style-src-attr 'unsafe-hashes' {_digest('font-weight:bold')} {_digest('')}; "
        "img-src data:; base-uri 'none'; form-action 'none'"
    )


def report(result: ResultRows) -> str:
    script, style = chart_script(), stylesheet()
    sections = {
        "Estimates": cards.attribute_cards(result),
        "Cross-tabs": cards.crosstab_cards(result),
        "Participation": cards.participation_cards(result),
    }
    return (
        templates()
        .get_template("report.html")
        .render(
            result=result,
            sections=sections,
            coverage=coverage(result.rows()),
            method=method(result),
            policy=content_policy(_digest(script), _digest(style)),
            script=script,
            style=style,
        )
    )


def _digest(source: str) -> str:
    return f"'sha256-{b64encode(sha256(source.encode()).digest()).decode()}'"
