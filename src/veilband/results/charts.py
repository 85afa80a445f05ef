"""The charts of the dashboard, the report and `Result.plot`."""

from collections.abc import Mapping, Sequence
from typing import Any

from veilband.results import theme
from veilband.results.result import Row
from veilband.results.theme import Figure, axis, axis_title, faint, figure, hover, label, share_axis
from veilband.results.wording import interval, percent, points

Trace = dict[str, Any]

_NAME_WIDTH = 25  # Characters that fit beside a bar's numbers on a phone.
_LINE_HEIGHT = 16
_MOST_MARKERS = 20
_MOST_NAMED_ROWS = 24
_MOST_NUMBERED_COLUMNS = 8


def bars(rows: Sequence[Row]) -> Figure:
    """A bar and an interval for each category, under its name and numbers. Positions are in pixels."""
    names = [label(row["category"], _NAME_WIDTH, 2) for row in rows]
    places, bottom = [], 0
    for name in names:
        bottom += 26 + _LINE_HEIGHT * (1 + name.count("<br>"))
        places.append(bottom - 12)
    right = 1.02 * max(max(row["high"], row.get("truth", 0)) for row in rows)
    estimates = _column(rows, "estimate")

    def words(texts: list[str], at: float, side: str) -> Trace:
        above = {"x": [at] * len(rows), "y": [place - 9 for place in places], "textposition": f"top {side}"}
        return {"type": "scatter", "mode": "text", "text": texts, "hoverinfo": "skip", **above}

    whiskers = {
        "type": "data",
        "array": [row["high"] - row["estimate"] for row in rows],
        "arrayminus": [row["estimate"] - row["low"] for row in rows],
        "color": theme.INK,
        "thickness": 1.3,
        "width": 3,
    }
    numbers = [f"<b>{percent(row['estimate'])}</b> ({interval(row['low'], row['high'])})" for row in rows]
    traces = [
        {"type": "bar", "orientation": "h", "x": estimates, "y": places, "width": 13, "error_x": whiskers}
        | {"marker": {"color": theme.BAR}, **_hovers(rows)},
        words(names, 0, "right"),
        words(numbers, right, "left") | {"textfont": {"size": 12}},
    ]
    if "truth" in rows[0]:
        traces.append(_truth_marks(_column(rows, "truth"), places, size=9))
    return figure(
        traces,
        bottom + 34,
        xaxis=share_axis(range=[0, right], showgrid=False, showline=True, linecolor=theme.GRID),
        yaxis=axis(range=[bottom + 4, 0], visible=False),
    )


def profile(rows: Sequence[Row]) -> Figure:
    """Many ordered bands, as a line inside its intervals."""
    places = list(range(len(rows)))
    line = {"type": "scatter", "mode": "lines", "x": places, "y": _column(rows, "estimate")}
    traces = [
        _ribbon(places, rows, faint(theme.ACCENT, 0.18)),
        line | {"line": {"color": theme.ACCENT, "width": 1.5}, **_hovers(rows)},
    ]
    if "truth" in rows[0]:
        traces.append(_truth_marks(places, _column(rows, "truth"), size=4))
    return figure(traces, 280, xaxis=_named_axis(_column(rows, "category"), 4, 12), yaxis=share_axis())


def trend(series: Mapping[str, Sequence[Row]]) -> Figure:
    """For each category, its estimates over the periods inside their intervals."""
    ribbons, lines = [], []
    for (name, rows), (colour, symbol) in zip(series.items(), theme.SERIES, strict=False):
        days, group = _column(rows, "period"), {"legendgroup": colour}
        ribbons.append(_ribbon(days, rows, faint(colour, 0.13)) | group)
        lines.append(
            {"type": "scatter", "mode": "lines+markers", "x": days, "y": _column(rows, "estimate")}
            | {"name": label(name, 30), "showlegend": True, "line": {"color": colour, "width": 2}, **group}
            | {
                "marker": {"symbol": symbol, "size": 7, "maxdisplayed": _MOST_MARKERS},
                **_hovers(rows, "period"),
            }
        )
    legend = {"orientation": "h", "x": 0, "y": 1.02, "yanchor": "bottom", "traceorder": "normal"}
    return figure(
        ribbons + lines,
        360,
        xaxis=_date_axis(lines[0]["x"]),
        yaxis=share_axis(),
        showlegend=True,
        legend=legend | {"font": {"size": 12}},
    )


def heat_map(
    rows: Sequence[Row], down: Sequence[str], across: Sequence[str], titles: Sequence[str]
) -> Figure:
    """A cross-tab's cells. `titles` name what runs down and what runs across."""

    def grid(values: Sequence[object]) -> list[Sequence[object]]:
        return [values[start : start + len(across)] for start in range(0, len(values), len(across))]

    cells = {
        "type": "heatmap",
        "z": grid(_column(rows, "estimate")),
        "zmin": 0,
        "colorscale": theme.SHADES,
        "hovertext": grid(_hovers(rows)["hovertext"]),
        "hoverinfo": "text",
        "colorbar": {"tickformat": ".2~%", "thickness": 10, "outlinewidth": 0},
    }
    if len(across) <= _MOST_NUMBERED_COLUMNS and len(down) <= _MOST_NAMED_ROWS:
        cells |= {"texttemplate": "%{z:.1%}", "showscale": False, "xgap": 3, "ygap": 3}
    return figure(
        [cells],
        90 + max(150, 34 * min(len(down), _MOST_NAMED_ROWS)),
        xaxis=_named_axis(across, _MOST_NUMBERED_COLUMNS, 10) | {"title": axis_title(titles[1])},
        yaxis=_named_axis(down, _MOST_NAMED_ROWS, 16)
        | {"title": axis_title(titles[0]), "autorange": "reversed"},
    )


def participation(rows: Sequence[Row]) -> Figure:
    """The reports of each period."""
    days = _column(rows, "period")
    return _counts(days, days, rows, _date_axis(days))


def level_mix(rows: Sequence[Row]) -> Figure:
    """The reports at each privacy level."""
    budgets = [f"{row['epsilon']:.3g}" for row in rows]
    across = _named_axis(budgets, 8, 10) | {"title": axis_title("Personal budget ε")}
    return _counts(list(range(len(rows))), [f"ε = {budget}" for budget in budgets], rows, across)


def sizing(margins: Mapping[int, float], chosen: int, target: float) -> Figure:
    """How the margin narrows as participants join, with the chosen number marked and the target drawn."""
    sizes = sorted(margins)
    curve = {
        "type": "scatter",
        "mode": "lines",
        "x": sizes,
        "y": [100 * margins[size] for size in sizes],
        "line": {"color": theme.ACCENT, "width": 2.5},
        "hovertext": [hover(f"{size:,} participants", points(margins[size])) for size in sizes],
        "hoverinfo": "text",
    }
    note = {"type": "scatter", "hoverinfo": "skip", "cliponaxis": False}
    goal = note | {"mode": "lines+text", "x": [sizes[0], sizes[-1]], "y": [100 * target] * 2}
    goal |= {
        "text": ["", "target"],
        "textposition": "top left",
        "line": {"color": theme.TRUTH, "dash": "dot"},
    }
    mark = note | {"mode": "markers+text", "x": [chosen], "y": [100 * margins[chosen]]}
    mark |= {"text": [points(margins[chosen])], "textposition": "top right"}
    return figure(
        [goal, curve, mark | {"marker": {"color": theme.INK, "size": 10}}],
        320,
        xaxis=axis(type="log", dtick=1, tickformat=",", showgrid=True, title=axis_title("Participants")),
        yaxis=axis(rangemode="tozero", showgrid=True, title=axis_title("Margin, ± points")),
    )


def _column(rows: Sequence[Row], key: str) -> list[Any]:
    return [row[key] for row in rows]


def _hovers(rows: Sequence[Row], *keys: str) -> Trace:
    def details(row: Row) -> list[str]:
        numbers = f"{percent(row['estimate'])} ({interval(row['low'], row['high'])})"
        truth = [f"truth {percent(row['truth'])}"] if "truth" in row else []
        return [*(theme.text(row[key]) for key in keys), numbers, *truth]

    return {"hovertext": [hover(row["category"], *details(row)) for row in rows], "hoverinfo": "text"}


def _ribbon(places: list[Any], rows: Sequence[Row], colour: str) -> Trace:
    outline = {"x": places + places[::-1], "y": _column(rows, "high") + _column(rows, "low")[::-1]}
    shape = {"type": "scatter", "mode": "none", "fill": "toself", "fillcolor": colour}
    return shape | outline | {"hoverinfo": "skip", "showlegend": False}


def _truth_marks(x: Sequence[float], y: Sequence[float], size: int) -> Trace:
    marker = {"symbol": "diamond", "size": size, "color": theme.TRUTH, "line": {"color": "white", "width": 1}}
    marks = {"type": "scatter", "mode": "markers", "x": x, "y": y, "marker": marker}
    return marks | {"hoverinfo": "skip", "cliponaxis": False}


def _counts(places: Sequence[object], names: Sequence[str], rows: Sequence[Row], across: Trace) -> Figure:
    counts = _column(rows, "reports")
    hovers = [hover(name, f"reports: {count:,}") for name, count in zip(names, counts, strict=True)]
    columns = {"type": "bar", "x": places, "y": counts, "marker": {"color": theme.BAR}}
    up = axis(showgrid=True, tickformat=",", nticks=min(6, max(counts) + 1), title=axis_title("Reports"))
    return figure(
        [columns | {"hovertext": hovers, "hoverinfo": "text"}], 280, xaxis=across, yaxis=up, bargap=0.35
    )


def _named_axis(names: Sequence[str], most: int, width: int) -> Trace:
    places = list(range(0, len(names), -(-len(names) // most)))
    return axis(tickvals=places, ticktext=[label(names[place], width, 2) for place in places], ticks="")


def _date_axis(days: Sequence[str]) -> Trace:
    # Ticks stand on the periods' own days: left to itself, Plotly would mark hours between near ones.
    return axis(type="date", tickvals=days[:: -(-len(days) // 5)], tickformat="%-d %b\n%Y")
