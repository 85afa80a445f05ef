"""The study that the page's tests join, and an export for it."""

import datetime as dt

from tests.exports.made_up import zipped
from veilband import Study
from veilband.protocol.invitation import Invitation

MARKUP = "<img src=x onerror=alert(1)> & <b>bold</b>"
WATCH = "Watch-of-a-made-up-wearer"


def walking(name="walking", rounds=None, **keys):
    document = {
        "name": name,
        "epsilon": 2.0,
        "levels": ["1/3", "2/3", 1],
        "about": {
            "title": "Walking and sleep",
            "purpose": "To learn whether coaching helps people walk more and sleep better.",
            "investigator": "The study office",
            "contact": "office@example.org",
            "retention": "Noisy reports are kept for five years.",
        },
        "attributes": [
            {"name": "steps", "label": "Daily steps", "edges": [4000, 8000, 12000]},
            {"name": "sleep_minutes", "label": "Sleep", "unit": "minutes", "edges": [360, 420, 480]},
            {
                "name": "health",
                "label": "Your health",
                "categories": ["Poor", "Fair", "Good"],
                "required": True,
            },
        ],
    }
    return Study.from_document(document | ({"rounds": rounds} if rounds else {}) | keys)


def link_to(services, study, role="device", page_url=None):
    return Invitation.decode(services.invite(role, study=study)[0]).link(page_url)


def apple_export(folder, made_on, days=14):
    """A zip with 31,337 steps on each of the days before it was made."""
    records = [
        f'<Record type="HKQuantityTypeIdentifierStepCount" sourceName="{WATCH}" unit="count" value="31337" '
        f'startDate="{day} 11:00:00 +0000" endDate="{day} 12:00:00 +0000"/>'
        for day in (made_on - dt.timedelta(back) for back in range(days, 0, -1))
    ]
    xml = f'<HealthData><ExportDate value="{made_on} 12:00:00 +0000"/>{"".join(records)}</HealthData>'
    (path := folder / "export.zip").write_bytes(zipped({"apple_health_export/export.xml": xml}))
    return path
