import secrets
from dataclasses import dataclass

import pytest
from click.testing import CliRunner

from tests.deployment import DATABASES, Services, deployed
from tests.helpers import make_study
from tests.services.wire import join
from veilband.cli.main import veilband
from veilband.privacy.plan import Plan


@pytest.fixture(scope="package", params=DATABASES)
def _running(request, tmp_path_factory):
    with deployed(tmp_path_factory.mktemp("services"), database=request.param) as services:
        yield services


@pytest.fixture
def services(_running):
    """Both services, on each database in turn. Tests share them, each with studies of its own."""
    yield _running
    _running.clock.reset()
    assert "unexpected failure" not in _running.log("authority") + _running.log("collector")


@dataclass
class Cohort:
    services: Services
    plan: Plan

    @property
    def name(self):
        return self.plan.study.name

    def invitation(self, role="device"):
        return self.services.invite(role, study=self.name)[0]

    def devices(self, count, level=0):
        return [join(text, level) for text in self.services.invite("device", count, self.name)]

    def device(self, level=0):
        return join(self.invitation(), level)

    def analyst(self):
        return join(self.invitation("analyst"))


@pytest.fixture
def new_cohort(services):
    return lambda *sizes, **keys: Cohort(
        services, services.add_study(make_study(*sizes, name=f"s{secrets.token_hex(6)}", **keys))
    )


@pytest.fixture
def cohort(new_cohort):
    return new_cohort()


@pytest.fixture
def command():
    """Run a command in this process, and give what it printed."""
    return lambda *words: CliRunner().invoke(veilband, list(map(str, words)), catch_exceptions=False)


@pytest.fixture
def lead(services, command):
    """Run one of the authority's commands on a cohort's study, and give its standard output."""

    def run(cohort, name, *words):
        result = command("authority", name, services.path, "--study", cohort.name, *words)
        assert result.exit_code == 0, result.output
        return result.stdout

    return run
