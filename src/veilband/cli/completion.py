"""`veilband completion`."""

import click

from veilband.cli.output import example


@click.command(epilog=example('eval "$(veilband completion bash)"', "veilband completion fish | source"))
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@click.pass_context
def completion(context: click.Context, shell: str) -> None:
    """Print the script that gives a shell tab completion."""
    from click.shell_completion import shell_complete

    shell_complete(context.find_root().command, {}, "veilband", "_VEILBAND_COMPLETE", f"{shell}_source")
