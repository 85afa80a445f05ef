import pytest

from tests.deployment import deployed


@pytest.fixture(scope="module")
def services(tmp_path_factory):
    """Both services on SQLite, shared by a module's tests."""
    with deployed(tmp_path_factory.mktemp("services")) as running:
        yield running
        assert "unexpected failure" not in running.log("authority") + running.log("collector")
