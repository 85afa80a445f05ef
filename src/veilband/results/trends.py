"""Charts over time. A period without reports is a gap."""

from collections.abc import Mapping, Sequence
from itertools import groupby
from math import ceil, floor
from typing import NamedTuple

from veilband.results import theme
from veilband.results.charts import band, captions, columns, count_axis, hovers, scatter, stack
from veilband.results.rows import Row
from veilband.results.theme import Chart, Trace, axis, chart, label
from veilband.results.wording import number

_STRIP_HEIGHT = 52  # in pixels, which are also the units down the chart
_MOST_TICKS = 5


class Step(NamedTuple):
    """A period on the time axis."""

    label: str
    day: str
    name: str
    tick: str


Strip = Mapping[str, Row]
"""A category's row in each period that has one, by the period's label."""


def trend(timeline: Sequence[Step], strips: Sequence[Strip]) -> Chart:
    """A strip for each category: its estimates over the periods, inside their intervals."""
    sound = [[row for row in strip.values() if not row["thin"]] or list(strip.values()) for strip in strips]
    latest = [rows[-1] for rows in sound]
    names, tops = stack([row["category"] for row in latest], _STRIP_HEIGHT + 6)
    traces: list[Trace] = []
    ticks: dict[int, str] = {}
    for strip, row, (low, high), top in zip(strips, latest, _ranges(sound), tops, strict=True):
        traces += _strip(timeline, strip, top, low, high)
        for place, value in ((top, high), (top + _STRIP_HEIGHT, low)):
            ticks[place] = number(row | {"estimate": value}) if "figure" in row else f"{value:.0%}"
    first, last = timeline[0].day, timeline[-1].day
    traces += captions(names, latest, first, last, tops)
    bottom = tops[-1] + _STRIP_HEIGHT + 8
    return chart(
        traces,
        bottom + 44,
        xaxis=_time_axis(timeline) | {"range": [first, last]},
        yaxis=axis(range=[bottom, 0], showgrid=True, tickvals=list(ticks), ticktext=list(ticks.values())),
        margin=theme.MARGIN | {"r": 28},
    )


def participation(timeline: Sequence[Step], rows: Sequence[Row]) -> Chart:
    """The reports of each period, with those that are waiting on top."""
    days = {step.label: step.day for step in timeline}
    places, names = [days[row["period"]] for row in rows], [row["name"] for row in rows]
    counted = columns(places, names, [row["reports"] - row["waiting"] for row in rows], "in the estimates")
    waiting = columns(places, names, [row["waiting"] for row in rows], "waiting")
    waiting["marker"] = {
        "color": "white",
        "line": {"color": theme.ACCENT, "width": 1},
        "pattern": {"shape": "/"},
    }
    waiting["y"] = [count or None for count in waiting["y"]]  # or an outline would top every column
    traces = [counted, waiting] if any(waiting["y"]) else [counted]
    up = count_axis(max(row["reports"] for row in rows))
    legend = {"showlegend": len(traces) > 1, "legend": {"orientation": "h", "y": 1, "yanchor": "bottom"}}
    return chart(traces, 280, xaxis=_time_axis(timeline), yaxis=up, bargap=0.35, barmode="stack", **legend)


def _ranges(strips: Sequence[Sequence[Row]]) -> list[tuple[float, float]]:
    """Each strip's bottom and top. Shares span the same whole points, so that their slopes compare."""
    ends = [(min(row["low"] for row in rows), max(row["high"] for row in rows)) for rows in strips]
    shares = [at for at, rows in enumerate(strips) if "figure" not in rows[0]]
    span = max((ceil(100 * ends[at][1]) - floor(100 * ends[at][0]) for at in shares), default=0)
    for at in shares:
        low = min(floor(100 * ends[at][0]), 100 - span)
        ends[at] = (low / 100, (low + span) / 100)
    return ends


def _strip(timeline: Sequence[Step], strip: Strip, top: int, low: float, high: float) -> list[Trace]:
    def place(value: float) -> float:
        return round(top + _STRIP_HEIGHT * min(max((high - value) / (high - low or 1), 0), 1), 1)

    traces: list[Trace] = []
    apart: list[Step] = []
    for joined, run in groupby(timeline, lambda step: step.label in strip and not strip[step.label]["thin"]):
        steps = [step for step in run if step.label in strip]
        if joined and len(steps) > 1:
            rows = [strip[step.label] for step in steps]
            traces += band([step.day for step in steps], rows, place, [step.name for step in steps])
        else:
            apart += steps
    if apart:
        rows = [strip[step.label] for step in apart]
        marks = scatter("markers", [step.day for step in apart], [place(row["estimate"]) for row in rows])
        marks["marker"] = {"symbol": ["circle-open" if row["thin"] else "circle" for row in rows]}
        marks["marker"] |= {"color": theme.ACCENT, "size": 6}
        marks["error_y"] = {
            "array": [place(row["low"]) - place(row["estimate"]) for row in rows],
            "arrayminus": [place(row["estimate"]) - place(row["high"]) for row in rows],
            "color": theme.BAR,
            "width": 0,
        }
        traces.append(marks | hovers(rows, [step.name for step in apart]))
    return traces


def _time_axis(timeline: Sequence[Step]) -> Trace:
    marked = timeline[:: ceil(len(timeline) / _MOST_TICKS)]
    ticks = {"tickvals": [step.day for step in marked], "ticktext": [label(step.tick, 10) for step in marked]}
    return axis(type="date", tickangle=0, **ticks)
