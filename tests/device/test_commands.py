import json
import os
import pty
import subprocess
import sys
from dataclasses import replace

import trustme
from click.testing import CliRunner
from msgspec.structs import replace as changed

from tests.deployment import deployed
from tests.device.world import VALUES, World, day, write_export
from tests.helpers import VEILBAND, run
from veilband.cli.device import device
from veilband.deployment import free_url

EXTRAS = "aiohttp alembic httptools jinja2 pandas plotly polars pyarrow sqlalchemy starlette uvicorn uvloop"


def run_without(libraries, *arguments):
    program = f"import sys; sys.modules.update(dict.fromkeys({libraries.split()}))\n"
    program += "from veilband.cli.main import main; main()"
    done = subprocess.run(
        [sys.executable, "-c", program, *map(str, arguments)], capture_output=True, text=True, check=False
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def invoke(world, *arguments):
    return CliRunner().invoke(device, [*map(str, arguments), "--home", str(world.home)])


def test_a_wearers_commands_on_a_bare_install(world):
    study, home = world.study(), ("--home", world.home)
    export = write_export(world.folder / "steps.csv", {-5000: 8200}, made=-4999)
    joined = run_without(EXTRAS, "device", "join", world.invite(study), "--weight", "3/4", "--yes", *home)
    assert "One report: ε = 1.5" in joined
    reported = run_without(EXTRAS, "device", "report", export, "--set", "gender=Male", *home)
    assert reported.startswith(f"{study.name}: sent. The export was made on {day(-4999)}")
    light = f"{EXTRAS} numpy cryptography rich lxml ssl"
    assert "ε = 1.5 of 1.5" in run_without(light, "device", "status", *home)
    assert "report" in run_without(light, "device", "--help")
    assert len(world.stored(study)) == 1


def at_terminal(world, typed, *arguments):
    keyboard, terminal = pty.openpty()
    os.write(keyboard, typed.encode())
    command = [*VEILBAND, "device", *map(str, arguments), "--home", world.home]
    try:
        return subprocess.run(command, stdin=terminal, capture_output=True, text=True, timeout=120)
    finally:
        os.close(keyboard)
        os.close(terminal)


def test_join_asks_on_a_terminal_and_refuses_without_one(world):
    invitation = world.invite(world.study())
    assert (
        "--yes"
        in run(
            "device", "join", invitation, "--weight", "1", "--home", world.home, input="y\n", status=1
        ).stderr
    )
    for answer, status in (("\n", 1), ("y\n", 0)):
        done = at_terminal(world, answer, "join", invitation, "--weight", 1)
        assert done.returncode == status and "Who could learn what" in done.stdout


def test_join_and_tighten_show_a_menu(world):
    invitation = world.invite(world.study(levels=["1/2", "3/4", 1]))
    unasked = run("device", "join", invitation, "--yes", "--home", world.home, status=1)
    assert "2. Balanced (suggested)" in unasked.stdout and "--setting" in unasked.stderr
    assert at_terminal(world, "7\n\ny\n", "join", invitation).returncode == 0
    assert "setting   Balanced" in invoke(world, "status").stdout
    assert "Balanced" not in at_terminal(world, "1\n", "tighten").stdout
    assert world.device().status().studies[0].setting == "Most private"
    assert "already" in str(invoke(world, "tighten").exception)


def test_a_terminal_asks_for_an_exports_date_and_shows_what_would_be_spent(world):
    device = world.join(world.study())
    words = ("report", write_export(world.folder / "steps.csv", {-5000: 8200}), "--set", "gender=male")
    assert "--made-on" in str(invoke(world, *words).exception)
    declined = at_terminal(world, f"{day(-4999)}\n\n", *words)
    assert f"records of {day(-5000)}" in declined.stderr and "steps: 7500 to <10000 (8200)" in declined.stderr
    assert declined.returncode != 0 and device.status().spent == 0
    assert "sent" in at_terminal(world, "y\n", *words, "--made-on", day(-4999)).stdout


def test_an_amendment_is_shown_once_when_it_is_heard_of_and_stays_in_the_status(world):
    study = world.study()
    world.join(study)
    world.amend(study, about={"contact": "the new office"})
    assert ["the new office" in invoke(world, "sync").stderr for _ in range(2)] == [True, False]
    assert "changed   The study's contact is now “the new office”." in invoke(world, "status").stdout
    assert invoke(world, "calendar").stdout_bytes.count(b"BEGIN:VEVENT\r\n") == 1


def test_an_outage_then_sync_status_cap_and_leave(world):
    study = world.study()
    world.join(study)
    world.services.stop("collector")
    try:
        queued = invoke(world, "report", "--set", "steps=", "--set", "gender=male")
    finally:
        world.services.start("collector")
    assert queued.exit_code == 0 and "queued." in queued.stdout and "sync" in queued.stderr
    (sent,) = json.loads(invoke(world, "sync", "--format", "json").stdout)["rounds"]
    assert (sent["study"], sent["outcome"]) == (study.name, "sent")
    assert [invoke(world, *words).exit_code for words in (["sync"], ["cap", 12], ["leave"])] == [0, 0, 0]
    status = json.loads(invoke(world, "status", "--format", "json").stdout)
    assert (status["cap"], status["spent"], status["studies"][0]["joined"]) == (12, 2, False)
    assert invoke(world, "status", "--format", "csv").stdout.startswith("study,authority,joined")


def test_wrong_usage_spends_nothing(world):
    joined = world.join(world.study())
    for words in (
        [],
        ["--set", "steps"],
        ["--set", "a=1", "--set", "a=2"],
        ["--set", "a=1", "--person", "1"],
    ):
        assert invoke(world, "report", *words).exit_code == 2
    assert joined.status().spent == 0


def test_a_private_ca_is_remembered_and_a_real_outage_queues(tmp_path):
    ca, ca_file, certificate = trustme.CA(), tmp_path / "ca.pem", tmp_path / "server.pem"
    ca.cert_pem.write_to_path(ca_file)
    ca.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(certificate)
    certificate.chmod(0o600)
    url = free_url().replace("http:", "https:")
    with deployed(tmp_path / "services", started=False, authority_url=url) as services:
        tls = {"certificate": str(certificate), "private_key": str(certificate)}
        for party, settings in {"authority": tls, "collector": {"ca_file": str(ca_file)}}.items():
            folder = services.folders[party]
            services.folders[party] = replace(folder, settings=changed(folder.settings, **settings))
        services.start("authority")
        world = World(services, tmp_path)
        joined = world.join(world.study(), ca_file=ca_file, transport=None)
        assert joined.report(VALUES) == "queued"
        services.start("collector")
        assert [each.outcome for each in joined.sync()] == ["sent"]
