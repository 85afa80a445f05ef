"""What all charts share: colours, axes, and names made safe for Plotly."""

import textwrap
from html import escape
from typing import Any

from rich.cells import cell_len

Trace = dict[str, Any]
Chart = dict[str, Any]
"""A Plotly figure as plain JSON values, which are far quicker to build than Plotly's own objects."""

INK = "#1d2b33"
MUTED = "#566670"
GRID = "#e9edee"
ACCENT = "#16697a"
BAR = "#8cc3cb"
RIBBON = "rgba(140,195,203,0.4)"
# Teal and vermilion stay apart under every common colour blindness, and no meaning rests on colour alone.
TRUTH = "#d55e00"
# One hue from light to dark, so the order reads without colour.
SHADES = [[0, "#f4f9fa"], [0.5, BAR], [1, "#0f5563"]]
MARGIN = {"l": 2, "r": 2, "t": 6, "b": 24}

_FONT = "-apple-system, BlinkMacSystemFont, 'Segoe UI', Roboto, 'Liberation Sans', sans-serif"
_HOVER_WIDTH = 36


def text(words: str) -> str:
    """Text that Plotly shows as it is. It would read tags as markup, and dollar signs as a formula."""
    return escape(words, quote=False).replace("$", "&#36;")


def label(name: str, width: int) -> str:
    """A name in lines of about so many small letters. It is never cut, as two names may differ anywhere."""
    # Capitals and East Asian letters are wider.
    width = round(width * len(name) / (cell_len(name) + 0.7 * sum(map(str.isupper, name)) or 1))
    return "<br>".join(map(text, textwrap.wrap(name, width) if len(name) > width else [name]))


def lines(wrapped: str) -> int:
    return 1 + wrapped.count("<br>")


def hover(name: str, *details: str) -> str:
    return "<br>".join([f"<b>{label(name, _HOVER_WIDTH)}</b>", *details])


def axis(**settings: object) -> Trace:
    """A quiet axis. It does not zoom, so that a finger on a chart scrolls the page."""
    quiet = {"fixedrange": True, "zeroline": False, "showgrid": False, "automargin": True, "gridcolor": GRID}
    return quiet | {"tickfont": {"color": MUTED, "size": 11}, "ticklabelstandoff": 4} | settings


def share_axis(**settings: object) -> dict[str, object]:
    return axis(**{"tickformat": ".2~%", "showgrid": True, "nticks": 6, "rangemode": "tozero"} | settings)


def axis_title(*paragraphs: str) -> Trace:
    words = "<br>".join(label(each, 36) for each in paragraphs)
    return {"text": words, "font": {"color": MUTED, "size": 12}, "standoff": 8}


def chart(traces: list[Trace], height: int, **layout: object) -> Chart:
    plain = {
        "height": height,
        "font": {"family": _FONT, "size": 13, "color": INK},
        "margin": MARGIN,
        "paper_bgcolor": "white",
        "plot_bgcolor": "white",
        "showlegend": False,
        "dragmode": False,
        "hovermode": "closest",
        "hoverlabel": {"bgcolor": "white", "bordercolor": MUTED, "font": {"color": INK}, "align": "left"},
    }
    return {"data": traces, "layout": plain | layout}
