import pytest

from tests.deployment import deployed
from tests.device.world import World


@pytest.fixture(scope="session")
def device_services(tmp_path_factory):
    with deployed(tmp_path_factory.mktemp("device-services")) as services:
        yield services


@pytest.fixture
def world(device_services, tmp_path):
    return World(device_services, tmp_path)
