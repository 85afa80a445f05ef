import shutil

import pytest

from tests.browsers import program
from tests.deployment import deployed
from tests.page.relay import relayed
from tests.page.studies import walking
from veilband.deployment import free_url
from veilband.page.build import build


@pytest.fixture(scope="session")
def site(tmp_path_factory):
    program("npm")
    build(folder := tmp_path_factory.mktemp("site"))
    return folder


@pytest.fixture(scope="session")
def served(site, tmp_path_factory):
    """Real services with the page, each behind a relay. `received()` is all that they were sent."""
    authority_url = free_url()
    inner = {"authority": authority_url, "collector": free_url(besides=authority_url)}
    with relayed(inner["authority"]) as authority, relayed(inner["collector"]) as collector:
        urls = {"authority_url": authority.url, "collector_url": collector.url}
        with deployed(tmp_path_factory.mktemp("served"), walking(), started=False, **urls) as services:
            for party, url in inner.items():
                services.folders[party] = services.folders[party].changed(listen=url.removeprefix("http://"))
            shutil.copytree(site, services.folders["authority"].path / "page")
            services.start()
            services.relays = (authority, collector)
            services.received = lambda: bytes(authority.received + collector.received)
            yield services
