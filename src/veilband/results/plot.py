"""A result's charts as one Plotly figure."""

from collections.abc import Sequence

from plotly.graph_objects import Figure

from veilband.errors import VeilbandError
from veilband.results import theme
from veilband.results.cards import Card, attribute_cards, crosstab_cards
from veilband.results.rows import ResultRows
from veilband.results.wording import JOIN
from veilband.text import listed, quoted

_HEADING_HEIGHT = 68
_AXIS_HEIGHT = 50


def plot(result: ResultRows, attributes: Sequence[str]) -> Figure:
    if not result.reported:
        raise VeilbandError(f"There is nothing to draw. {result.findings()[0].text}")
    cards = attribute_cards(result) + (crosstab_cards(result) if attributes or result.crosstabs_named else [])
    if attributes:
        names = [result.study.attribute(name).name for name in attributes]
        held = list(dict.fromkeys(card.title for card in cards))
        cards = [card for card in cards if set(card.attributes) == set(names)]
        if not cards:
            advice = f"Choose from {listed(held)}." if held else "Query or declare it first."
            raise VeilbandError(f"This result does not hold {quoted(JOIN.join(names))}. {advice}")
    if not cards:
        raise VeilbandError("There is nothing to draw. Query at least one attribute.")
    if not (drawn := [(card, card.chart()) for card in cards if card.chart]):
        raise VeilbandError(f"There is nothing to draw. {cards[0].lead or cards[0].note}")
    return _stacked(drawn)


def _stacked(drawn: Sequence[tuple[Card, theme.Chart]]) -> Figure:
    """The cards' charts one under another, each with its own axes and heading."""
    charts = [chart for _, chart in drawn]
    height = sum(_HEADING_HEIGHT + chart["layout"]["height"] for chart in charts)
    layout, traces, top = dict(charts[0]["layout"]), [], 1.0
    layout |= {"height": height, "template": "none", "margin": {"l": 20, "r": 20, "t": 0, "b": 0}}
    layout["annotations"] = []
    for number, (card, chart) in enumerate(drawn, 1):
        own, suffix = chart["layout"], str(number) if number > 1 else ""
        layout["annotations"].append(_heading(card, top))
        top -= _HEADING_HEIGHT / height
        below = max(_AXIS_HEIGHT, own["margin"]["b"])
        bottom = top - (own["height"] - below) / height
        layout[f"xaxis{suffix}"] = own["xaxis"] | {"anchor": f"y{suffix}"}
        layout[f"yaxis{suffix}"] = own["yaxis"] | {"anchor": f"x{suffix}", "domain": [bottom, top]}
        for trace in chart["data"]:
            placed = trace | {"xaxis": f"x{suffix}", "yaxis": f"y{suffix}"}
            if "colorbar" in trace:
                placed["colorbar"] = trace["colorbar"] | {"y": (top + bottom) / 2, "len": top - bottom}
            traces.append(placed)
        top = bottom - below / height
    return Figure(traces, layout)


def _heading(card: Card, top: float) -> dict[str, object]:
    lines = (
        f"<b>{theme.label(card.title, 80)}</b>",
        theme.text(" · ".join(filter(None, (card.lead, card.note)))),
        theme.text(" · ".join(card.flags)),
    )
    words = "<br>".join(filter(None, lines))
    place = {"xref": "paper", "yref": "paper", "x": 0, "y": top, "xanchor": "left", "yanchor": "top"}
    return place | {"text": words, "align": "left", "showarrow": False, "yshift": -12}
