"""Answers with chosen numbers, so that a test knows what each outlet must show."""

from itertools import product

from veilband import Result, Study
from veilband.protocol.queries import Query
from veilband.stats.estimates import Answer, Distribution, Estimates, Period, Share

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
    return Result(answer, query=Query(crosstabs=named, **keys) if queried or named else None)
