"""A result as plain text, with bars."""

from collections.abc import Iterator, Sequence

from rich.cells import cell_len

from veilband.results.result import Result, Row
from veilband.results.tables import coverage, share_table
from veilband.results.wording import counted, dates, title
from veilband.stats.estimates import Period
from veilband.text import printable

_BAR_WIDTH = 24
_BAR_PARTS = ("low", "estimate", "high")
_WIDEST_ALIGNED_NAME = 40
_KEY = "Bars: █ up to the interval, ▒ up to the estimate, ░ the rest of the interval."


def as_text(result: Result) -> str:
    """The summary, the table and then the findings."""
    blocks = [f"{result.study.name}: {result.summary}"]
    if result.reports:
        blocks += ["\n".join(_period(result, period)) for period in result.answer.periods]
        blocks.append(f"{_KEY}\n{coverage(result.shown_rows())}".strip())
    return printable("\n\n".join(blocks + [finding.text for finding in result.findings()]))


def _period(result: Result, period: Period) -> Iterator[str]:
    if len(result.answer.periods) > 1:
        yield f"{dates(period, period)}: {counted(period.estimates.reports, 'report')}"
    if not period.estimates.reports or not result.shown(period):
        return
    groups = [(title(each), list(result.rows_of(period, each))) for each in result.shown(period)]
    rows = [row for _, group in groups for row in group]
    numbers = share_table(result, "", rows).numbers
    widths = [max(len(heading), *(len(word(row)) for row in rows)) for heading, word in numbers.items()]
    name_width = min(max(cell_len(row["category"]) for row in rows), _WIDEST_ALIGNED_NAME)

    def line(name: str, cells: Sequence[str], bar: str = "") -> str:
        # A name is never cut: one that is too long to align gets a line of its own.
        gap = name_width - cell_len(name)
        padded = name + " " * gap if gap >= 0 else f"{name}\n  {' ' * name_width}"
        return "  ".join(["", padded, *map(str.rjust, cells, widths), bar]).rstrip()

    yield line("", list(numbers))
    for name, group in groups:
        yield name
        longest = max(row["high"] for row in group)
        for row in group:
            yield line(row["category"], [word(row) for word in numbers.values()], _bar(row, longest))


def _bar(row: Row, longest: float) -> str:
    low, estimate, high = (round(_BAR_WIDTH * float(row[key]) / longest) for key in _BAR_PARTS)
    return "█" * low + "▒" * (estimate - low) + "░" * (high - estimate)
