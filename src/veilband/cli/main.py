"""The `veilband` command."""

import io
import os
import sys
from importlib import import_module

import click

from veilband.cli.output import example, note
from veilband.errors import VeilbandError

# Each command is the function of its name in the module of its name.
_COMMANDS = (
    "demo",
    "new",
    "preview",
    "plan",
    "simulate",
    "audit",
    "init",
    "serve",
    "page",
    "authority",
    "collector",
    "consent",
    "device",
    "read",
    "analyst",
    "completion",
)


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        command: click.Command = getattr(import_module(f"veilband.cli.{cmd_name}"), cmd_name)
        return command


@click.group(
    "veilband",
    cls=_Commands,
    epilog=example("veilband demo", "veilband new study.toml --template sleep"),
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(package_name="veilband")
def veilband() -> None:
    """Learn how a population is spread over categories, while no server sees anyone's true values.

    Exit codes: 0 success, 1 an error or a failed check, 2 wrong usage, 130 interrupted.
    """


def main() -> None:
    # The matrices here are small: starting a thread a core costs more than it saves.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A terminal shows what it can. Files and pipes get UTF-8, which loses nothing.
        sys.stdout.reconfigure(encoding=None if sys.stdout.isatty() else "utf-8", errors="backslashreplace")
    try:
        sys.exit(veilband.main(prog_name="veilband", standalone_mode=False) or 0)
    except click.ClickException as error:
        error.show()
        sys.exit(error.exit_code)
    except click.Abort:
        note("Stopped.")
        sys.exit(130)
    except VeilbandError as error:
        note(f"Error: {error}")
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        note(f"Error: {place}{error.strerror or error}. Check the path, its permissions and the free space.")
    sys.exit(1)
