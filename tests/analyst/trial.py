"""Trials on the shared services. Their reports go straight into the collector's database."""

import veilband as vb
from tests.operations.stock import stock
from tests.results.answers import seeded_reports


def start_trial(services, study, home):
    """Its analyst."""
    services.add_study(study)
    return vb.Analyst.join(*services.invite("analyst", study=study.name), home=home)


def add_reports(services, analyst, number, arm, people, active=0.5):
    """For a round and an arm, in which that part of the people walks 10,000 steps and the rest 2,000."""
    study = analyst.study
    steps = [10_000 if at < active * people else 2_000 for at in range(people)]
    table = {"arm": [arm] * people, "steps": steps, "smoker": ["no", "yes"] * (people // 2)}
    strata = [study.stratum({"arm": arm})] * people
    stock(
        services.folders["collector"],
        analyst.plan,
        number,
        list(seeded_reports(study, table, seed=number)),
        strata=strata,
    )
