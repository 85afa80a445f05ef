"""From true codes to noisy reports, for one device or millions of rows."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from veilband.errors import DataError
from veilband.privacy.entropy import Bytes, Noise, Numbers
from veilband.privacy.plan import CERTAIN, CHANCE_BITS, Plan
from veilband.privacy.randomiser import check_codes
from veilband.privacy.reports import Reports, rows_by_number
from veilband.privacy.rounding import grid_points, within_bands

# Blocks of rows are small enough to stay in cache, and large enough to give each question long arrays.
# Long answers take more steps to draw, so they need longer arrays to hide the cost of each step.
_ROWS_PER_QUESTION = 1 << 13
_ROWS_PER_LONG_QUESTION = 1 << 15
_SHORT_REPORT = 16
_LARGEST_BLOCK = 1 << 21
_DRAWS_AT_ONCE = 1 << 15


def randomize_codes(
    plan: Plan, levels: Numbers, codes: Sequence[Numbers], noise: Noise, strata: Numbers | None = None
) -> Reports:
    """A report for each row, from its level's number and the codes that `Study.codes` would give for it.

    Strata are public, and only ride along.
    """
    _check_domain(plan, levels, codes)
    questions = _draw_questions(plan, levels, noise)
    answers: dict[int, list[Bytes]] = defaultdict(list)
    each = _ROWS_PER_QUESTION if plan.report_length <= _SHORT_REPORT else _ROWS_PER_LONG_QUESTION
    step = min(each * len(plan.questions), _LARGEST_BLOCK)
    for start in range(0, len(levels), step):
        block = slice(start, start + step)
        columns = [column[block] for column in codes]
        rows = dict(rows_by_number(questions[block]))
        # Questions about the same attributes go together, while those columns are in cache.
        for number in sorted(rows, key=lambda number: plan.questions[number].attributes):
            cells = true_cells(plan, number, columns, rows[number], noise)
            answers[number].append(plan.randomiser(number).randomize(cells, noise))
    joined = {number: np.concatenate(answers.pop(number)) for number in list(answers)}
    return Reports(plan, questions, joined, strata)


def randomize_one(plan: Plan, level: int, codes: Sequence[int]) -> bytes:
    """One device's encoded report, with fresh noise."""
    columns = [np.array([code]) for code in codes]
    return randomize_codes(plan, np.array([level]), columns, Noise.fresh()).encoded().tobytes()


def _check_domain(plan: Plan, levels: Numbers, codes: Sequence[Numbers]) -> None:
    """Every code is checked, asked about or not: otherwise a refusal would depend on the question drawn."""
    bounds = plan.study.code_bounds
    if len(codes) != len(bounds) or any(column.shape != levels.shape for column in codes):
        raise DataError(f"Each row needs a level and {len(bounds)} codes, so nothing was randomised.")
    check_codes(levels, len(plan.study.levels))
    for column, bound in zip(codes, bounds, strict=True):
        check_codes(column, bound)


def _draw_questions(plan: Plan, levels: Numbers, noise: Noise) -> Numbers:
    """Each row's question. It depends on the level and on chance, never on the values."""
    lottery = np.frombuffer(plan.lottery, "<u2")
    questions = np.empty(len(levels), np.min_scalar_type(len(plan.questions)))
    for start in range(0, len(levels), _DRAWS_AT_ONCE):
        block = levels[start : start + _DRAWS_AT_ONCE].astype(np.intp)
        draws = noise.words(len(block), 2) & (CERTAIN - 1)
        questions[start : start + len(block)] = lottery.take((block << CHANCE_BITS) + draws)
    return questions


def true_cells(
    plan: Plan, number: int, codes: Sequence[Numbers], rows: NDArray[np.intp], noise: Noise
) -> Numbers:
    """Some rows' cells under a question."""
    study, asked, cells = plan.study, plan.questions[number].attributes, None
    for position, size in zip(asked, plan.shapes[number], strict=True):
        values = codes[position].take(rows)
        if position >= len(study.attributes):
            grid = plan.questions[number].grid
            if (band := study.band_position(position)) in asked:
                values, grid = within_bands(study.attributes[band], codes[band].take(rows), values), size
            values = grid_points(values, grid, noise)
        values = values.astype(np.uint16, copy=False)
        cells = values if cells is None else cells * size + values
    assert cells is not None
    return cells
