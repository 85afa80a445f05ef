"""Charts of shares, comparisons and plans, and the parts that trends share with them."""

from collections.abc import Callable, Mapping, Sequence
from itertools import accumulate
from math import ceil, log10
from operator import itemgetter
from string import ascii_uppercase
from typing import Any

from veilband.results import theme
from veilband.results.rows import Row
from veilband.results.theme import Chart, Trace, axis, axis_title, chart, hover, label, lines, share_axis
from veilband.results.wording import interval, number

_NAME_WIDTH = 22  # Characters that fit beside the numbers on a phone.
# In pixels, which are also the units down the stacked charts.
_LINE_HEIGHT = 17
_GAP = 11
_BAR_HEIGHT = 13

_DOTTED = {"color": theme.TRUTH, "dash": "dot"}
_MOST_MARKERS = 20
_MOST_NAMED_ROWS = 24
_MOST_NAME_LINES = 3
_MOST_LETTERED_COLUMNS = 16
_HEAT_MAP_LETTERS = 33  # across its cells, on a phone
_MOST_NUMBERED_COLUMNS = 8


def bars(rows: Sequence[Row]) -> Chart:
    """A bar and an interval for each category, under its name and numbers."""
    right = 1.02 * max(max(row["high"], row.get("truth", 0)) for row in rows)
    places, bottom, named = _in_rows(rows, 0, right)
    whiskers = {
        "type": "data",
        "array": [row["high"] - row["estimate"] for row in rows],
        "arrayminus": [row["estimate"] - row["low"] for row in rows],
        "color": theme.INK,
        "thickness": 1.3,
        "width": 3,
    }
    bar = {"type": "bar", "orientation": "h", "width": _BAR_HEIGHT, "marker": {"color": theme.BAR}}
    traces = [bar | {"x": _column(rows, "estimate"), "y": places, "error_x": whiskers} | hovers(rows), *named]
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
    traces = band(places, rows, lambda share: share)
    if "truth" in rows[0]:
        traces.append(_truth_marks(places, _column(rows, "truth"), size=4))
    return chart(traces, 280, xaxis=_named_axis(_column(rows, "category"), 4, 12), yaxis=share_axis())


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
        "hovertext": grid(hovers(rows)["hovertext"]),
        "hoverinfo": "text",
        "colorbar": {"tickformat": ".2~%", "thickness": 10, "outlinewidth": 0},
    }
    if len(across) <= _MOST_NUMBERED_COLUMNS and len(down) <= _MOST_NAMED_ROWS:
        cells |= {"texttemplate": "%{z:.1%}", "showscale": False, "xgap": 3, "ygap": 3}
        # Only the lighter shades are used, so that the numbers can be read on all of them.
        cells |= {"zmax": 1.6 * max(_column(rows, "estimate")), "textfont": {"color": theme.INK}}
    x, y = _across_axis(across, titles[1]), _named_axis(down, _MOST_NAMED_ROWS, 16)
    row_height = (18 if len(down) <= _MOST_NAMED_ROWS else 4) + 14 * max(map(lines, y["ticktext"]))
    below = 24 + 15 * max(map(lines, x["ticktext"])) + 16 * lines(x["title"]["text"])
    return chart(
        [cells],
        below + max(150, row_height * len(y["ticktext"])),
        xaxis=x,
        yaxis=y | {"title": axis_title(titles[0]), "range": [len(down) - 0.5, -0.5]},
        margin=theme.MARGIN | {"b": below},
    )


def level_mix(rows: Sequence[Row]) -> Chart:
    """The reports at each privacy level."""
    budgets, counts = [f"{row['epsilon']:.3g}" for row in rows], _column(rows, "reports")
    across = _named_axis(budgets, 8, 10) | {"title": axis_title("Personal budget ε")}
    drawn = columns(list(range(len(rows))), [f"ε = {budget}" for budget in budgets], counts, "reports")
    return chart([drawn], 280, xaxis=across, yaxis=count_axis(max(counts)), bargap=0.35)


def sizing(
    values: Mapping[int, float], chosen: int, target: float, meaning: str, word: Callable[[float], str]
) -> Chart:
    """A margin or a power against the participants, with the chosen number marked and the target drawn."""
    sizes = sorted(values)
    curve = scatter("lines", sizes, [100 * values[size] for size in sizes], hoverinfo="text")
    curve["hovertext"] = [hover(f"{size:,} participants", word(values[size])) for size in sizes]
    goal = scatter("lines+text", [sizes[0], sizes[-1]], [100 * target] * 2, text=["target", ""], line=_DOTTED)
    mark = scatter("markers+text", [chosen], [100 * values[chosen]], text=[word(values[chosen])])
    return chart(
        [
            goal | {"textposition": "top right"},
            curve | {"line": {"color": theme.ACCENT, "width": 2.5}},
            mark | {"textposition": "top right", "marker": {"color": theme.INK, "size": 10}},
        ],
        320,
        xaxis=axis(type="log", dtick=1, tickformat=",", showgrid=True, title=axis_title("Participants")),
        yaxis=axis(rangemode="tozero", showgrid=True, title=axis_title(meaning)),
    )


def forest(rows: Sequence[Row], null: float | None) -> Chart:
    """A mark and an interval for each row's `category`. A line stands at `null`, which means no effect."""
    known = [row[key] for row in rows for key in ("low", "estimate", "high") if row[key] is not None]
    known += [] if null is None else [null]
    # Ratios that lie far apart go on a log scale, where halving and doubling look alike.
    logarithmic = null == 1 and 0 < 3 * min(known) < max(known)
    least, most = (
        log10(end) if logarithmic else end for end in (min(known, default=0), max(known, default=1))
    )
    limits = [least - (room := 0.06 * (most - least) or 1), most + room]
    left, right = (10**end if logarithmic else end for end in (least - 0.99 * room, most + 0.99 * room))
    places, bottom, named = _in_rows(rows, left, right)
    spans = scatter("lines", [], [], line={"color": theme.INK, "width": 1.6})
    for (low, high), place in zip(map(itemgetter("low", "high"), rows), places, strict=True):
        spans["x"] += left if low is None else low, right if high is None else high, None
        spans["y"] += [place] * 3
    marks = scatter("markers", _column(rows, "estimate"), places, **hovers(rows))
    marks["marker"] = {"symbol": "square", "size": 10, "color": theme.ACCENT}
    traces = [spans, marks, *named]
    if null is not None:
        # In pieces, so that it strikes through no words.
        above, below = _BAR_HEIGHT / 2 + 3, _BAR_HEIGHT / 2 + 9
        pieces = [y for place in places for y in (place - above, place + below, None)]
        traces.insert(0, scatter("lines", [null] * len(pieces), pieces, line=_DOTTED))
    across = axis(
        range=limits, nticks=5, showline=True, linecolor=theme.GRID, ticks="outside", tickcolor=theme.GRID
    )
    across |= {"tickformat": ".1~%" if rows[0]["figure"].startswith("share") else ",.4~r"}
    if logarithmic:
        ends = (float(f"{10 ** (0.9 * end):.2g}") for end in (least, most) if abs(end) > (most - least) / 6)
        across |= {"type": "log", "tickvals": sorted({1.0, *ends})}
    return chart(traces, bottom + 34, xaxis=across, yaxis=axis(range=[bottom, 0], visible=False))


def scatter(mode: str, x: Sequence[object], y: Sequence[object], **keys: object) -> Trace:
    """It does not answer the pointer, unless it is given `hovers`."""
    return {"type": "scatter", "mode": mode, "x": x, "y": y, "hoverinfo": "skip", "cliponaxis": False} | keys


def hovers(rows: Sequence[Row], periods: Sequence[str] = ()) -> Trace:
    def details(at: int, row: Row) -> list[str]:
        truth = [f"truth {number(row, 'truth')}"] if "truth" in row else []
        return [*periods[at : at + 1], _numbers(row), *truth]

    texts = [hover(row["category"], *details(at, row)) for at, row in enumerate(rows)]
    return {"hovertext": texts, "hoverinfo": "text"}


def stack(names: Sequence[str], height: int) -> tuple[list[str], list[int]]:
    """Each name in its lines, and the pixel under it at which a drawing of the given height begins."""
    wrapped = [label(name, _NAME_WIDTH) for name in names]
    bottoms = accumulate(_GAP + _LINE_HEIGHT * lines(name) + height for name in wrapped)
    return wrapped, [bottom - height for bottom in bottoms]


def captions(names: list[str], rows: Sequence[Row], left: Any, right: Any, tops: list[int]) -> list[Trace]:
    """Above each drawing: its name from the left, and its row's numbers from the right."""
    above = [top - 2 for top in tops]
    return [
        scatter("text", [left] * len(tops), above, text=names, textposition="top right"),
        scatter("text", [right] * len(tops), above, text=list(map(_numbers, rows)), textposition="top left"),
    ]


def _numbers(row: Row) -> str:
    return f"<b>{number(row)}</b> ({interval(row)})"


def band(
    places: list[Any], rows: Sequence[Row], height: Callable[[float], float], periods: Sequence[str] = ()
) -> list[Trace]:
    """A line of estimates inside a ribbon of their intervals."""
    low, estimate, high = ([height(row[key]) for row in rows] for key in ("low", "estimate", "high"))
    line = scatter("lines+markers" if len(rows) <= _MOST_MARKERS else "lines", places, estimate)
    return [
        scatter("none", places + places[::-1], high + low[::-1], fill="toself", fillcolor=theme.RIBBON),
        line | {"line": {"color": theme.ACCENT, "width": 1.8}, "marker": {"size": 5}} | hovers(rows, periods),
    ]


def columns(places: Sequence[object], names: Sequence[str], counts: Sequence[int], meaning: str) -> Trace:
    texts = [hover(name, f"{meaning}: {count:,}") for name, count in zip(names, counts, strict=True)]
    drawn = {"type": "bar", "name": meaning, "x": places, "y": counts, "marker": {"color": theme.BAR}}
    return drawn | {"hovertext": texts, "hoverinfo": "text"}


def count_axis(most: int) -> Trace:
    return axis(showgrid=True, tickformat=",", nticks=min(6, most + 1), title=axis_title("Reports"))


def _in_rows(rows: Sequence[Row], left: float, right: float) -> tuple[list[float], int, list[Trace]]:
    """Where each row's mark goes, the chart's bottom, and the names and numbers above the marks."""
    names, tops = stack(_column(rows, "category"), _BAR_HEIGHT + 2)
    named = captions(names, rows, left, right, tops)
    return [top + _BAR_HEIGHT / 2 + 1 for top in tops], tops[-1] + _BAR_HEIGHT + 10, named


def _column(rows: Sequence[Row], key: str) -> list[Any]:
    return [row[key] for row in rows]


def _truth_marks(x: Sequence[float], y: Sequence[float], size: int) -> Trace:
    marker = {"symbol": "diamond", "size": size, "color": theme.TRUTH, "line": {"color": "white", "width": 1}}
    return scatter("markers", x, y, marker=marker)


def _named_axis(names: Sequence[str], most: int, width: int) -> Trace:
    places = list(range(0, len(names), ceil(len(names) / most)))
    return axis(
        tickvals=places, ticktext=[label(names[place], width) for place in places], ticks="", tickangle=0
    )


def _across_axis(names: Sequence[str], title: str) -> Trace:
    """A heat map's columns. Where their names would not fit a phone, they get letters and a key."""
    width = _HEAT_MAP_LETTERS // len(names)
    if all(len(word) <= width for name in names for word in name.split()) and all(
        lines(label(name, width)) <= _MOST_NAME_LINES for name in names
    ):
        return _named_axis(names, len(names), width) | {"title": axis_title(title)}
    if len(names) > _MOST_LETTERED_COLUMNS:
        return _named_axis(names, 3, 12) | {"title": axis_title(title)}
    letters = ascii_uppercase[: len(names)]
    key = [f"{letter}:\N{NO-BREAK SPACE}{name}" for letter, name in zip(letters, names, strict=True)]
    return _named_axis(letters, len(names), 2) | {"title": axis_title(title, *key)}
