"""`veilband init`: the folders of an authority and a collector."""

import shlex
from pathlib import Path
from typing import Any

import click

from veilband.cli.output import PATH, example, note
from veilband.cli.plan import note_sizing, plan_to_register


@click.command(
    epilog=example(
        "veilband init deployment --study study.toml",
        "veilband init deployment --study study.toml \\",
        "  --authority-url https://join.example.org --collector-url https://reports.example.net",
    )
)
@click.argument("folder", metavar="DIR", type=PATH)
@click.option("--study", "study_file", type=PATH, required=True, metavar="FILE", help="The first study.")
@click.option("--authority-url", metavar="URL", help="As clients reach it. [default: http://127.0.0.1:8470]")
@click.option("--collector-url", metavar="URL", help="As clients reach it. [default: http://127.0.0.1:8471]")
@click.option("--key-lifetime", type=float, metavar="SECONDS", help="How long a ticket lasts. [default: 300]")
@click.option("--authority-database", metavar="URL", help="postgresql://... [default: SQLite, in its folder]")
@click.option("--collector-database", metavar="URL", help="postgresql://... [default: SQLite, in its folder]")
def init(folder: Path, study_file: Path, **options: Any) -> None:
    """Set up an authority and a collector for a study.

    Writes DIR/authority and DIR/collector. Each holds only its own secrets, so each can move to its own
    machine. Their settings are in authority.toml and collector.toml.
    """
    from veilband.deployment import Deployment
    from veilband.service.settings import DEFAULT_PORTS

    plan = plan_to_register(study_file)
    urls: dict[str, Any] = {
        f"{party}_url": f"http://127.0.0.1:{port}" for party, port in DEFAULT_PORTS.items()
    }
    given = {name: value for name, value in options.items() if value not in (None, "")}
    deployment = Deployment.create(folder, plan, **urls | given)
    note(f"Registered the study {plan.study.name!r}, with ε = {plan.study.epsilon:g}.")
    note_sizing(plan)
    for own in (deployment.authority, deployment.collector):
        note(f"Wrote {folder / own.party}, for {own.settings.url}")
        if own.settings.url.startswith("https"):
            note(f"  Before serving, set its certificate or its proxies in {own.settings_file.name}.")
    place = shlex.quote(str(folder))
    note(f"Next: `veilband serve {place}`, then `veilband authority invite {place} --role device`.")
