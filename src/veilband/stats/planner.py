"""Choosing each level's questions."""

from functools import lru_cache
from math import ceil, exp, log

from veilband.privacy.plan import WHOLE_SHARE, Plan, Question
from veilband.study import Study, limits


@lru_cache(maxsize=64)
def plan_for(study: Study) -> Plan:
    """The study's plan. The same study always gets the same one."""
    each, spare = divmod(WHOLE_SHARE, len(study.targets))
    questions = []
    for level in range(len(study.levels)):
        for at, target in enumerate(study.targets):
            cells = study.cells(target)
            if study.mechanism == "projection":
                size = _projection_rows(study, cells)
            else:
                size = max(1, round(cells / (exp(study.budget(level)) + 1)))
            questions.append(Question(level, target, size, each + (at < spare)))
    return Plan(study, tuple(questions))


def _projection_rows(study: Study, cells: int) -> int:
    error_squared = log(2 * cells / 0.05) / (study.epsilon**2 * (study.expected_users or 10**6))
    return study.rows or min(ceil(log(cells + 1) * log(2 / 0.05) / error_squared), limits.PROJECTION_ROWS)
