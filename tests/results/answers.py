"""Answers with chosen numbers, so that a test knows what each outlet must show."""

from hashlib import sha256
from itertools import product
from unittest.mock import patch

import numpy as np

import veilband as vb
from veilband import Result, Study, Tally
from veilband.privacy.entropy import Noise
from veilband.protocol.queries import Query, select
from veilband.stats.answers import answer_of, period_of
from veilband.stats.estimates import Answer, Distribution, Estimates, Period, Share
from veilband.stats.estimator import Asked
from veilband.stats.planner import plan_for

AWKWARD = [
    "<script>alert(1)</script>",
    "=1+1",
    "<b>bold</b>",
    '<a href="x">link</a>',
    "$x^2$ %{x}",
    "[red]&lt;[/red]",
    "</script><!--",
]


def study_of(categories=("female", "male"), name="gender", **keys):
    attributes = [
        {"name": "steps", "edges": [5000]},
        {"name": name, "categories": list(categories), "required": True},
    ]
    document = {"name": "walk", "epsilon": 4, "levels": ["1/2", 1], "attributes": attributes}
    return Study.from_document(document | {"crosstabs": [["steps", name]]} | keys)


def distribution(study, group, margin=0.01, answers=100, **keys):
    """Shares in the ratio 1 : 2 : 3 and so on."""
    labels = list(product(*(study.attributes[position].categories for position in group)))
    estimates = [2 * rank / (len(labels) * (len(labels) + 1)) for rank in range(1, len(labels) + 1)]
    shares = [
        Share(label, share, max(0, share - margin), min(1, share + margin), share)
        for label, share in zip(labels, estimates, strict=True)
    ]
    names = tuple(study.attributes[position].name for position in group)
    return Distribution(attributes=names, shares=tuple(shares), answers=answers, **keys)


def period(study, day=None, reports=1000, **keys):
    estimates = Estimates(
        reports=reports,
        reports_by_level=(reports // 4, *[0] * (len(study.levels) - 2), reports - reports // 4),
        attributes=tuple(distribution(study, (at,), **keys) for at in range(len(study.attributes))),
        crosstabs=tuple(distribution(study, group, **keys) for group in study.crosstabs),
        within=(
            distribution(study, (0,), given=((study.attributes[1].name, study.attributes[1].categories[0]),)),
        ),
    )
    return Period(label=day or "all", first_day=day, last_day=day, estimates=estimates)


def result_of(study, *periods, assume_independent=False, queried=False, crosstabs_named=False, **keys):
    periods = periods or (period(study),)
    answer = Answer(
        study=study.to_document(), confidence=0.95, assume_independent=assume_independent, periods=periods
    )
    named = (tuple(attribute.name for attribute in study.attributes),) if crosstabs_named else None
    return Result(
        answer,
        query=Query(attributes=named and named[0], crosstabs=named, **keys) if queried or named else None,
    )


TRIAL = Study.from_document(
    {
        "name": "trial",
        "epsilon": 8,
        "levels": ["1/2", 1],
        "about": {"title": "Walking trial"},
        "groups": [{"name": "arm", "categories": ["control", "coaching", "app"]}],
        "attributes": [
            {
                "name": "steps",
                "label": "Daily steps",
                "unit": "a day",
                "edges": [4000, 8000],
                "mean_range": [0, 20000],
            },
            {"name": "smoker", "categories": ["no", "yes"], "required": True},
        ],
        "crosstabs": [["steps", "smoker"]],
    }
)


def seeded_reports(study, table, weight=1, seed=0):
    """The same noise in every run, so that no rare draw fails a test of words."""
    key = sha256(repr((table, weight, seed)).encode()).digest()
    with patch.object(Noise, "fresh", lambda: Noise(key)):
        return vb.randomize(study, table, weight)


def tally_of(study, weight=1, **columns):
    return vb.tally(study, seeded_reports(study, columns, weight))


def arm_tally(study, arm, active, people=20_000):
    """An arm in which that part walks 10,000 steps, the rest 2,000, and every second person smokes."""
    steps = np.where(np.arange(people) < active * people, 10_000, 2_000)
    return tally_of(study, arm=[arm] * people, steps=steps, smoker=["no", "yes"] * (people // 2))


def queried(study, tallies, waiting=None, **query):
    """What a collector would answer that holds these tallies and waiting reports, each by round."""
    plan, calendar, waiting = plan_for(study), study.rounds, waiting or {}
    query = Query(**query)
    asked, periods = Asked(by_period=query.by != "all"), []
    for rounds in select(query, study).periods:
        held = [number for number in rounds if number in tallies]
        periods.append(
            period_of(
                sum((tallies[number] for number in held), Tally(plan)),
                asked,
                label="all" if query.by == "all" else calendar.label(rounds[0]),
                first_day=calendar.first_day(rounds[0]).isoformat(),
                last_day=calendar.last_day(rounds[-1]).isoformat(),
                rounds=held,
                waiting=sum(waiting.get(number, 0) for number in rounds),
            )
        )
    return Result(answer_of(plan, asked, periods), query=query)
