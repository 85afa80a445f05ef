"""From true category codes to noisy reports, for one device or millions of rows."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from veilband.privacy.entropy import Bytes, Noise, Numbers
from veilband.privacy.plan import SHARE_BITS, WHOLE_SHARE, Plan
from veilband.privacy.reports import Reports, rows_by_question

# Blocks of rows are small enough to stay in cache, and large enough to give each question long arrays.
_ROWS_PER_QUESTION = 1 << 15
_LARGEST_BLOCK = 1 << 21


def randomize_codes(plan: Plan, levels: Numbers, codes: Sequence[Numbers], noise: Noise) -> Reports:
    """A report for each row, from its level's number and its checked code for each attribute."""
    lottery = np.frombuffer(plan.lottery, "<u2")
    questions = np.empty(len(levels), np.uint16)
    answers: dict[int, list[Bytes]] = defaultdict(list)
    step = min(_ROWS_PER_QUESTION * len(plan.questions), _LARGEST_BLOCK)
    for start in range(0, len(levels), step):
        block = slice(start, start + step)
        # The question depends on the level and on chance, never on the values.
        draws = levels[block].astype(np.uint32) << SHARE_BITS
        draws |= noise.words(len(draws), 2) & (WHOLE_SHARE - 1)
        questions[block] = lottery.take(draws)
        for number, rows in rows_by_question(questions[block]):
            first, *others = plan.questions[number].attributes
            values = codes[first][block].take(rows).astype(np.uint16, copy=False)
            for position in others:
                values *= plan.study.sizes[position]
                values += codes[position][block].take(rows)
            answers[number].append(plan.randomiser(number).randomize(values, noise))
    return Reports(plan, questions, {number: np.concatenate(answers.pop(number)) for number in list(answers)})


def randomize_one(plan: Plan, level: int, codes: Sequence[int]) -> bytes:
    """One device's encoded report, with fresh noise."""
    columns = list(np.array(codes, np.uint16)[:, None])
    return randomize_codes(plan, np.array([level], np.uint8), columns, Noise.fresh()).encoded().tobytes()
