from datetime import date

import pytest

from tests.analyst.dashboard import serving
from tests.deployment import deployed
from tests.results.answers import AWKWARD, study_of
from tests.services import wire
from veilband import Analyst

ROUNDS = {"every": "week", "start": "2027-03-01", "end": "2027-04-11", "grace_days": 60}


@pytest.fixture(scope="package")
def services(tmp_path_factory):
    """A study of six weeks with 20, 40 and 60 reports in its first three.

    Everyone who walks little, and nobody else, keeps more privacy. At ε of 10 or 20, noise is rare.
    """
    study = study_of(AWKWARD, name="<i>kind</i>", epsilon=20, rounds=ROUNDS)
    with deployed(tmp_path_factory.mktemp("site"), study) as running:
        running.clock.set(date(2027, 3, 22))
        numbers = [0] * 20 + [1] * 40 + [2] * 60
        for at, invitation in enumerate(running.invite("device", len(numbers))):
            band = min(at % 4, 1)
            assert wire.join(invitation, band).report(numbers[at], [band, at % len(AWKWARD)]) == ["stored"]
        yield running


@pytest.fixture(scope="package")
def analyst(services, tmp_path_factory):
    return Analyst.join(*services.invite("analyst", study="walk"), home=tmp_path_factory.mktemp("home"))


@pytest.fixture(scope="package")
def dashboard(analyst):
    with serving(analyst.home) as process:
        yield process
