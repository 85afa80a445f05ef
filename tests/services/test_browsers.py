"""What a browser needs of the services: cross-origin calls on the device's routes, and the page's files."""

import shutil

import pytest

from tests.services.wire import fetch
from veilband.protocol import coordination, messages

ORIGIN = {"Origin": "https://page.example"}
PREFLIGHT = ORIGIN | {
    "Access-Control-Request-Method": "POST",
    "Access-Control-Request-Headers": "authorization,content-type",
}
FILES = {"index.html": "text/html", "static/a1/app.js": "javascript", "static/a1/py.wasm": "application/wasm"}


def test_only_the_devices_routes_take_cross_origin_calls_and_never_with_cookies(services):
    authority, collector = services.authority_url, services.collector_url
    own = [messages.OFFERS, messages.ENROLMENTS, messages.STANDING, messages.TICKETS]
    for url, path in [*((authority, path) for path in own), (collector, messages.REPORTS)]:
        status, asked, _ = fetch(url, path, headers=PREFLIGHT, method="OPTIONS")
        assert status == 200 and "Authorization" in asked["Access-Control-Allow-Headers"]
        status, refusal, _ = fetch(url, path, b"{", ORIGIN)
        assert status == 400 and "Retry-After" in refusal["Access-Control-Expose-Headers"]
        for headers in (asked, refusal):
            assert headers["Access-Control-Allow-Origin"] == "*"
            assert "Access-Control-Allow-Credentials" not in headers and "Set-Cookie" not in headers
    others = [messages.KEYS, messages.PLANS, messages.STUDIES, coordination.INVITE, "/metrics", "/readyz"]
    for url, path in [*((authority, path) for path in others), (collector, messages.QUERIES)]:
        assert fetch(url, path, headers=PREFLIGHT, method="OPTIONS")[0] == 405
        for body in (None, b"{}"):
            assert "Access-Control-Allow-Origin" not in fetch(url, path, body, ORIGIN)[1]


@pytest.fixture
def page(services):
    """Get a file of a stand-in for the built page. Each file holds its own name."""
    assert b"veilband page" in fetch(services.authority_url, messages.PAGE)[2]
    folder = services.folders["authority"].path / "page"
    (folder / "static/a1").mkdir(parents=True)
    for name in (name + suffix for name in FILES for suffix in ("", ".br", ".gz")):
        (folder / name).write_text(name)
    yield lambda name, **headers: fetch(
        services.authority_url,
        messages.PAGE + name,
        headers={k.replace("_", "-"): v for k, v in headers.items()},
    )
    shutil.rmtree(folder)


def test_the_page_is_served_as_it_was_compressed(page):
    codings = {"gzip, deflate, br": "br", "GZIP;q=0.5, br; q=0.0": "gzip", "br;q=0, zstd": None, "": None}
    for name, media_type in FILES.items():
        for accepted, coding in codings.items():
            status, headers, body = page(name.removesuffix("index.html"), Accept_Encoding=accepted)
            assert (status, headers["Content-Encoding"]) == (200, coding)
            assert body.decode() == name + {"br": ".br", "gzip": ".gz", None: ""}[coding]
            assert media_type in headers["Content-Type"] and headers["Vary"] == "Accept-Encoding"
            assert (headers["Referrer-Policy"], headers["X-Content-Type-Options"]) == (
                "no-referrer",
                "nosniff",
            )
            assert ("immutable" in headers["Cache-Control"]) == name.startswith("static/")


def test_the_page_may_call_only_the_services_even_when_it_comes_from_the_cache(services, page):
    _, first, _ = page("")
    status, again, body = page("", If_None_Match=first["ETag"])
    assert (status, body, first["Cache-Control"]) == (304, b"", "no-cache")
    for headers in (first, again):
        connections, framing = headers["Content-Security-Policy"].split("; ")
        assert connections.split()[:3] == ["connect-src", "'self'", services.collector_url]
        assert framing == "frame-ancestors 'none'"
    status, headers, _ = fetch(services.authority_url, "/join")
    assert (status, headers["Location"]) == (308, "join/")


def test_nothing_but_the_page_is_served(services, page):
    key = services.folders["authority"].path / "slot-key"
    for name in (
        "../slot-key",
        "%2e%2e/slot-key",
        "static/../../authority.toml",
        str(key),
        "static",
        "a%00",
        "x" * 999,
    ):
        assert page(name)[0] == 404
    assert fetch(services.authority_url, messages.PAGE, b"{}")[0] == 405
    assert fetch(services.collector_url, messages.PAGE)[0] == 404
