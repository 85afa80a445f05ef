"""`veilband page`: the participants' web page."""

from pathlib import Path

import click

from veilband.cli.output import PATH, example, note, progress


@click.command(epilog=example("veilband page deployment", "veilband page --output site"))
@click.argument("folder", metavar="[DIR]", type=PATH, required=False)
@click.option("--output", type=PATH, metavar="FOLDER", help="Build it here, for any static host.")
def page(folder: Path | None, output: Path | None) -> None:
    """Build the page on which people take part from a link, and print its SHA-256.

    With DIR, the authority serves it at /join/. It needs Node.js 20 or later, npm and pip. The first build
    downloads about 20 MB of pinned packages and takes a minute or two. Later builds use a cache.
    """
    from veilband.page.build import build
    from veilband.service.settings import Folder

    if folder and not output:
        authority = Folder.open(folder, "authority")
        target, url = authority.path / "page", f"{authority.settings.url}/join/"
        advice = f"The authority serves it at {url}. Next: `veilband authority invite` with --links."
    elif output and not folder:
        target = output
        advice = "Serve it over HTTPS, and give its address to `veilband authority invite` as --page-url."
    else:
        raise click.UsageError("Give DIR, for its authority to serve the page, or --output FOLDER. Not both.")
    note("Building the page. The first build downloads pinned packages with npm and pip.")
    with progress("Building") as advance:
        site = build(target, advance)
    note(f"Wrote {target}. A first visit downloads {site.brotli_bytes / 1e6:.1f} MB with brotli. {advice}")
    click.echo(site.sha256)
