"""Real browsers for tests: Chromium through Playwright, and WebKit through Selenium."""

import os
import shutil
import subprocess
import tempfile
from contextlib import contextmanager

from tests.helpers import ROOT, unavailable

QUIET = ["--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"]
QUIET += ["--disable-component-update", "--disable-sync"]
PATIENCE = 120
"""The most seconds to wait for a screen, on a busy machine."""


def program(name):
    return shutil.which(name) or unavailable(f"{name} is not on the PATH")


@contextmanager
def chromium():
    """A Playwright browser."""
    from playwright.sync_api import sync_playwright

    path = program("chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=QUIET)


@contextmanager
def webkit():
    """A Selenium driver of WebKitGTK, on a virtual screen and with empty storage."""
    from selenium.webdriver.webkitgtk import options, service, webdriver

    path = program("WebKitWebDriver")
    with _virtual_screen() as display, tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as home:
        # Without a graphics card, compositing only costs time.
        env = os.environ | {"DISPLAY": display, "HOME": home, "WEBKIT_DISABLE_COMPOSITING_MODE": "1"}
        with webdriver.WebDriver(options.Options(), service.Service(path, env=env)) as driver:
            driver.set_script_timeout(PATIENCE)
            yield driver


@contextmanager
def _virtual_screen():
    command = [program("Xvfb"), "-displayfd", "1", "-nolisten", "tcp", "-screen", "0", "1280x1024x24"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as server:
        try:
            yield f":{server.stdout.readline().strip()}"
        finally:
            server.terminate()


def accessibility_faults(page):
    """What axe-core finds on a Playwright page, by rule and element."""
    script = ROOT / "node_modules/axe-core/axe.min.js"
    if not script.exists():
        unavailable("axe-core is absent: run `npm ci`")
    if not page.evaluate("'axe' in window"):
        page.evaluate(script.read_text())
    found = page.evaluate("axe.run({ preload: false })")["violations"]
    return [(fault["id"], node["html"]) for fault in found for node in fault["nodes"]]
