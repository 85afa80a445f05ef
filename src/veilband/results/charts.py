"""The charts of the dashboard, the report and `Result.plot`."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import accumulate
from math import ceil, floor
from typing import Any

from veilband.results import theme
from veilband.results.rows import Row
from veilband.results.theme import Chart, axis, axis_title, chart, hover, label, share_axis
from veilband.results.wording import interval, percent, plus_minus

Trace = dict[str, Any]

_NAME_WIDTH = 22  # Characters that fit beside the numbers on a phone.
# In pixels, which are also the units down the bar and trend charts.
_LINE_HEIGHT = 17
_GAP = 11
_BAR_HEIGHT = 13
_STRIP_HEIGHT = 52

_MOST_MARKERS = 20
_MOST_NAMED_ROWS = 16
_MOST_NUMBERED_COLUMNS = 8


def bars(rows: Sequence[Row]) -> Chart:
    """A bar and an interval for each category, under its name and numbers."""
    names, tops = _stack(rows, _BAR_HEIGHT + 2)
    places = [top + _BAR_HEIGHT / 2 + 1 for top in tops]
    right = 1.02 * max(max(row["high"], row.get("truth", 0)) for row in rows)
    whiskers = {
        "type": "data",
        "array": [row["high"] - row["estimate"] for row in rows],
        "arrayminus": [row["estimate"] - row["low"] for row in rows],
        "color": theme.INK,
        "thickness": 1.3,
        "width": 3,
    }
    bar = {"type": "bar", "orientation": "h", "width": _BAR_HEIGHT, "marker": {"color": theme.BAR}}
    traces = [
        bar | {"x": _column(rows, "estimate"), "y": places, "error_x": whiskers, **_hovers(rows)},
        _words(names, 0, tops, "right"),
        _words(list(map(_numbers, rows)), right, tops, "left"),
    ]
    bottom = tops[-1] + _BAR_HEIGHT + 10
    if "truth" in rows[0]:
        traces.append(_truth_marks(_column(rows, "truth"), places, size=9))
    return chart(
        traces,
        bottom + 30,
        xaxis=share_axis(range=[0, right], showgrid=False, showline=True, linecolor=theme.GRID),
        yaxis=axis(range=[bottom, 0], visible=False),
    )


def profile(rows: Sequence[Row]) -> Chart:
    """Many ordered bands, as a line inside its intervals."""
    places = list(range(len(rows)))
    traces = _band(places, rows, lambda share: share)
    if "truth" in rows[0]:
        traces.append(_truth_marks(places, _column(rows, "truth"), size=4))
    return chart(traces, 280, xaxis=_named_axis(_column(rows, "category"), 4, 12), yaxis=share_axis())


def trend(series: Sequence[Sequence[Row]]) -> Chart:
    """A strip for each category: its estimates over the periods, inside their intervals."""
    days, latest = _column(series[0], "period"), [rows[-1] for rows in series]
    names, tops = _stack(latest, _STRIP_HEIGHT + 6)
    # The strips span the same number of whole points, so that their slopes compare.
    floors = [floor(100 * min(_column(rows, "low"))) for rows in series]
    span = max(ceil(100 * max(_column(rows, "high"))) - low for rows, low in zip(series, floors, strict=True))
    traces: list[Trace] = []
    ticks: dict[int, str] = {}
    for rows, low, top in zip(series, (min(low, 100 - span) for low in floors), tops, strict=True):
        traces += _band(days, rows, partial(_in_strip, top, low + span, span), "period")
        ticks |= {top: f"{low + span}%", top + _STRIP_HEIGHT: f"{low}%"}
    traces += [
        _words(names, days[0], tops, "right"),
        _words(list(map(_numbers, latest)), days[-1], tops, "left"),
    ]
    bottom = tops[-1] + _STRIP_HEIGHT + 8
    return chart(
        traces,
        bottom + 44,
        xaxis=_date_axis(days) | {"range": [days[0], days[-1]]},
        yaxis=axis(range=[bottom, 0], showgrid=True, tickvals=list(ticks), ticktext=list(ticks.values())),
        margin=theme.MARGIN | {"r": 18},
    )


def heat_map(rows: Sequence[Row], down: Sequence[str], across: Sequence[str], titles: Sequence[str]) -> Chart:
    """A cross-tab's cells. `titles` name what runs down and what runs across."""

    def grid(values: Sequence[object]) -> list[Sequence[object]]:
        return [values[start : start + len(across)] for start in range(0, len(values), len(across))]

    cells = {
        "type": "heatmap",
        "z": grid(_column(rows, "estimate")),
        "zmin": 0,
        "xgap": 0.5,
        "ygap": 0.5,
        "colorscale": theme.SHADES,
        "hovertext": grid(_hovers(rows)["hovertext"]),
        "hoverinfo": "text",
        "colorbar": {"tickformat": ".2~%", "thickness": 10, "outlinewidth": 0},
    }
    if len(across) <= _MOST_NUMBERED_COLUMNS and len(down) <= _MOST_NAMED_ROWS:
        cells |= {"texttemplate": "%{z:.1%}", "showscale": False, "xgap": 3, "ygap": 3}
        # Only the lighter shades are used, so that the numbers can be read on all of them.
        cells |= {"zmax": 1.6 * max(_column(rows, "estimate")), "textfont": {"color": theme.INK}}
    return chart(
        [cells],
        90 + max(150, 34 * min(len(down), _MOST_NAMED_ROWS)),
        xaxis=_named_axis(across, _MOST_NUMBERED_COLUMNS, 10) | {"title": axis_title(titles[1])},
        yaxis=_named_axis(down, _MOST_NAMED_ROWS, 16)
        | {"title": axis_title(titles[0]), "range": [len(down) - 0.5, -0.5]},
    )


def participation(rows: Sequence[Row]) -> Chart:
    """The reports of each period."""
    days = _column(rows, "period")
    return _counts(days, days, rows, _date_axis(days))


def level_mix(rows: Sequence[Row]) -> Chart:
    """The reports at each privacy level."""
    budgets = [f"{row['epsilon']:.3g}" for row in rows]
    across = _named_axis(budgets, 8, 10) | {"title": axis_title("Personal budget ε")}
    return _counts(list(range(len(rows))), [f"ε = {budget}" for budget in budgets], rows, across)


def sizing(margins: Mapping[int, float], chosen: int, target: float) -> Chart:
    """How the margin narrows as participants join, with the chosen number marked and the target drawn."""
    sizes = sorted(margins)
    curve = {
        "type": "scatter",
        "mode": "lines",
        "x": sizes,
        "y": [100 * margins[size] for size in sizes],
        "line": {"color": theme.ACCENT, "width": 2.5},
        "hovertext": [hover(f"{size:,} participants", plus_minus(margins[size])) for size in sizes],
        "hoverinfo": "text",
    }
    note = {"type": "scatter", "hoverinfo": "skip", "cliponaxis": False}
    goal = note | {"mode": "lines+text", "x": [sizes[0], sizes[-1]], "y": [100 * target] * 2}
    goal |= {
        "text": ["target", ""],
        "textposition": "top right",
        "line": {"color": theme.TRUTH, "dash": "dot"},
    }
    mark = note | {"mode": "markers+text", "x": [chosen], "y": [100 * margins[chosen]]}
    mark |= {"text": [plus_minus(margins[chosen])], "textposition": "top right"}
    return chart(
        [goal, curve, mark | {"marker": {"color": theme.INK, "size": 10}}],
        320,
        xaxis=axis(type="log", dtick=1, tickformat=",", showgrid=True, title=axis_title("Participants")),
        yaxis=axis(rangemode="tozero", showgrid=True, title=axis_title("Margin, ± points")),
    )


def _column(rows: Sequence[Row], key: str) -> list[Any]:
    return [row[key] for row in rows]


def _hovers(rows: Sequence[Row], *keys: str) -> Trace:
    def details(row: Row) -> list[str]:
        truth = [f"truth {percent(row['truth'], row['high'])}"] if "truth" in row else []
        return [*(theme.text(row[key]) for key in keys), _numbers(row), *truth]

    return {"hovertext": [hover(row["category"], *details(row)) for row in rows], "hoverinfo": "text"}


def _stack(rows: Sequence[Row], height: int) -> tuple[list[str], list[int]]:
    """Each row's name, and the pixel under that name at which its drawing of the given height begins."""
    names = [label(row["category"], _NAME_WIDTH, 3) for row in rows]
    bottoms = accumulate(_GAP + _LINE_HEIGHT * (1 + name.count("<br>")) + height for name in names)
    return names, [bottom - height for bottom in bottoms]


def _words(texts: list[str], at: object, tops: Sequence[int], side: str) -> Trace:
    above = {"x": [at] * len(tops), "y": [top - 2 for top in tops], "textposition": f"top {side}"}
    return {"type": "scatter", "mode": "text", "text": texts, "hoverinfo": "skip", **above}


def _numbers(row: Row) -> str:
    return f"<b>{percent(row['estimate'], row['high'])}</b> ({interval(row['low'], row['high'])})"


def _in_strip(top: int, ceiling: int, span: int, share: float) -> float:
    return round(top + _STRIP_HEIGHT * (ceiling - 100 * share) / span, 1)


def _band(
    places: list[Any], rows: Sequence[Row], height: Callable[[float], float], *keys: str
) -> list[Trace]:
    """A line of estimates inside a ribbon of their intervals."""
    low, estimate, high = ([height(row[key]) for row in rows] for key in ("low", "estimate", "high"))
    ribbon = {"type": "scatter", "mode": "none", "fill": "toself", "fillcolor": theme.RIBBON}
    line: Trace = {"type": "scatter", "mode": "lines+markers" if len(rows) <= _MOST_MARKERS else "lines"}
    line |= {"line": {"color": theme.ACCENT, "width": 1.8}, "marker": {"size": 5}, "cliponaxis": False}
    return [
        ribbon | {"x": places + places[::-1], "y": high + low[::-1], "hoverinfo": "skip"},
        line | {"x": places, "y": estimate, **_hovers(rows, *keys)},
    ]


def _truth_marks(x: Sequence[float], y: Sequence[float], size: int) -> Trace:
    marker = {"symbol": "diamond", "size": size, "color": theme.TRUTH, "line": {"color": "white", "width": 1}}
    marks = {"type": "scatter", "mode": "markers", "x": x, "y": y, "marker": marker}
    return marks | {"hoverinfo": "skip", "cliponaxis": False}


def _counts(places: Sequence[object], names: Sequence[str], rows: Sequence[Row], across: Trace) -> Chart:
    counts = _column(rows, "reports")
    hovers = [hover(name, f"reports: {count:,}") for name, count in zip(names, counts, strict=True)]
    columns = {"type": "bar", "x": places, "y": counts, "marker": {"color": theme.BAR}}
    up = axis(showgrid=True, tickformat=",", nticks=min(6, max(counts) + 1), title=axis_title("Reports"))
    return chart(
        [columns | {"hovertext": hovers, "hoverinfo": "text"}], 280, xaxis=across, yaxis=up, bargap=0.35
    )


def _named_axis(names: Sequence[str], most: int, width: int) -> Trace:
    places = list(range(0, len(names), -(-len(names) // most)))
    return axis(tickvals=places, ticktext=[label(names[place], width, 2) for place in places], ticks="")


def _date_axis(days: Sequence[str]) -> Trace:
    # Ticks stand on the periods' own days: left to itself, Plotly would mark hours between near ones.
    return axis(type="date", tickvals=days[:: -(-len(days) // 5)], tickformat="%-d %b\n%Y")
