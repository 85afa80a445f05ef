"""Running the dashboard's own command, and asking it for views."""

import csv
import io
import json
import subprocess
from contextlib import contextmanager
from urllib.parse import urlsplit

import lxml.html

from tests.helpers import VEILBAND
from tests.services.wire import fetch


@contextmanager
def serving(home):
    command = [*VEILBAND, "analyst", "dashboard", "--home", home]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        try:
            process.url = process.stdout.readline().strip()
            assert process.url, process.stderr.read()
            yield process
        finally:
            process.kill()


def get(dashboard, path, **headers):
    return fetch(dashboard.url, urlsplit(dashboard.url).path + path, headers=headers)


def view(dashboard, fields):
    """A view's words, and the rows of its CSV."""
    status, _, body = get(dashboard, f"view?{fields}")
    assert status == 200, body
    reply = json.loads(body)
    return lxml.html.fromstring(reply["html"]).text_content(), list(csv.DictReader(io.StringIO(reply["csv"])))
