"""`veilband consent`: the text that participants will see, for an ethics board."""

import click

import veilband as vb
from veilband.cli.assumptions import study_argument
from veilband.cli.output import example


@click.command(
    epilog=example("veilband consent study.toml", "veilband consent study.toml --page-host study.example.org")
)
@study_argument
@click.option("--setting", "--weight", metavar="NAME|W", help="Show only this choice. [default: the menu]")
@click.option("--page-host", metavar="HOST", help="Add what those who join by a link to this host are told.")
def consent(study: "vb.Study", setting: str | None, page_host: str | None) -> None:
    """Print the text that participants will see, with each privacy setting and what it means.

    It is for a first study under the default cap. A device adds the services' addresses and its own totals.
    """
    from veilband.device.choices import Allowance, level_for
    from veilband.device.consent import Hosts, consent_for

    allowance = Allowance(study, study.per_device)
    choices = allowance.menu() if setting is None else allowance.choices([level_for(study, setting)])
    click.echo(consent_for(allowance, choices, Hosts(page=page_host), by_link=bool(page_host)).text)
