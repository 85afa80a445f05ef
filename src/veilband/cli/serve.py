"""`veilband serve`: running the services."""

import sys
from pathlib import Path

import click

from veilband.cli.output import PATH, example, note
from veilband.errors import VeilbandError


@click.command(
    epilog=example(
        "veilband serve deployment",
        "veilband serve deployment/collector --workers 4 --proxy 127.0.0.1",
        "veilband serve deployment/authority --certificate cert.pem --private-key key.pem",
    )
)
@click.argument("folder", metavar="DIR", type=PATH)
@click.option(
    "--listen", metavar="HOST:PORT", help="Where to listen. [default: the port of the service's URL]"
)
@click.option("--workers", type=click.IntRange(1, 64), help="Processes for each service. [default: 1]")
@click.option("--certificate", type=PATH, metavar="FILE", help="Serve TLS with this PEM certificate.")
@click.option("--private-key", type=PATH, metavar="FILE", help="The certificate's PEM key, with mode 0600.")
@click.option(
    "--proxy", "proxies", multiple=True, metavar="ADDRESS", help="The address of a proxy that holds the TLS."
)
@click.option("--ca-file", type=PATH, metavar="FILE", help="The private CA by which to trust the authority.")
def serve(folder: Path, **options: object) -> None:
    """Run both services, or one if given DIR/authority or DIR/collector.

    Options take the place of the settings in each service's folder. Each service answers GET /healthz,
    /readyz and /metrics, and logs JSON lines to standard error. Stop with Ctrl-C or SIGTERM.
    """
    from veilband import deployment
    from veilband.service.settings import PARTIES, Folder, find_folder

    given = {
        name: str(value.absolute()) if isinstance(value, Path) else value
        for name, value in options.items()
        if value
    }
    folders = [Folder.open(folder, party).changed(**given) for party in PARTIES if find_folder(folder, party)]
    if not folders:
        raise VeilbandError(f"{folder} holds no service. Write one with `veilband init`, or check the path.")
    if len(folders) > 1 and "listen" in given:
        raise click.UsageError("--listen is for one service. Give DIR/authority or DIR/collector.")

    def announce() -> None:
        # A log that a program reads is JSON throughout.
        if sys.stderr.isatty():
            for own in folders:
                note(f"The {own.party} is ready at {own.settings.url}")

    deployment.serve(folders, announce)
