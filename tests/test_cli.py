"""What every command shares."""

import os
import subprocess
import sys

import click
import pytest

from tests.helpers import run
from veilband.cli.main import veilband
from veilband.text import as_csv, printable


def commands(command=veilband, path=()):
    yield pytest.param(command, id=" ".join(path) or "veilband")
    if isinstance(command, click.Group):
        context = click.Context(command)
        for name in command.list_commands(context):
            yield from commands(command.get_command(context, name), (*path, name))


@pytest.mark.parametrize("command", list(commands()))
def test_every_command_has_help_with_an_example(command):
    assert command.help
    assert "veilband " in command.epilog


def test_help_loads_no_heavy_library():
    loaded = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "veilband", "--help"],
        capture_output=True,
        text=True,
        check=True,
    ).stderr
    assert " click" in loaded
    assert not [name for name in ("numpy", "rich", "cryptography", "msgspec") if f" {name}" in loaded]


def test_exit_codes_tell_wrong_usage_from_an_error(tmp_path):
    assert "No such command" in run("simulte", status=2).stderr
    failed = run("audit", tmp_path / "absent.toml", status=1)
    assert "absent.toml" in failed.stderr
    assert not failed.stdout


def test_csv_is_utf8_whatever_the_locale(tmp_path):
    study, table = tmp_path / "study.toml", tmp_path / "table.csv"
    study.write_text(
        'name = "x"\nepsilon = 1\n[[attributes]]\nname = "city"\ncategories = ["東京", "Köln"]', "utf-8"
    )
    table.write_text("city\n東京\nKöln\n", "utf-8")
    done = run(
        "preview",
        study,
        table,
        "--format",
        "csv",
        env=os.environ | {"PYTHONIOENCODING": "cp1252"},
        encoding="utf-8",
    )
    assert "東京" in done.stdout and "Köln" in done.stdout


def test_the_shell_completes_subcommands():
    assert "_VEILBAND_COMPLETE" in run("completion", "bash").stdout
    asking = {"_VEILBAND_COMPLETE": "bash_complete", "COMP_WORDS": "veilband device re", "COMP_CWORD": "2"}
    assert run(env=asking).stdout == "plain,report\n"


def test_text_cannot_act_in_a_spreadsheet_or_a_terminal():
    cells = ["=1+1", " @cmd", "-2", -2, "a,b"]
    assert as_csv([{"x": cell} for cell in cells], ["x"]) == "x\n'=1+1\n' @cmd\n'-2\n-2\n\"a,b\"\n"
    assert printable("a\x1b[2J\u202eb") == "a\\x1b[2J\\u202eb"
