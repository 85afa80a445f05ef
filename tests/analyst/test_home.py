import pickle
import shutil
import stat
from dataclasses import replace
from pathlib import Path

import pytest
import trustme
from msgspec import structs

from tests.deployment import deployed
from tests.helpers import make_study, run
from tests.released import released_python
from veilband import Analyst, Device, VeilbandError
from veilband.analyst import home as homes
from veilband.deployment import free_url
from veilband.protocol.client import Client
from veilband.protocol.exchanges import Unreachable, enrol
from veilband.protocol.invitation import Invitation

FORMAT_1 = Path(__file__).parent / "home-format-1"


@pytest.fixture
def invitation(services):
    return services.invite("analyst", study="walk")[0]


def test_the_command_joins_from_standard_input_into_a_private_home(invitation, tmp_path):
    done = run("analyst", "join", "-", "--home", tmp_path / "home", input=f"{invitation}\n")
    assert "Joined 'walk'" in done.stderr
    (file,) = (tmp_path / "home").iterdir()
    assert [stat.S_IMODE(path.stat().st_mode) for path in (file, file.parent)] == [0o600, 0o700]
    assert Analyst(tmp_path / "home").query().reports == 120


def test_an_invitation_works_again_in_its_own_home_and_in_no_other(invitation, tmp_path):
    Analyst.join(invitation, tmp_path / "own")
    assert Analyst.join(invitation, tmp_path / "own").query().reports == 120
    with pytest.raises(VeilbandError, match="used already"):
        Analyst.join(invitation, tmp_path / "other")
    assert not (tmp_path / "other").exists()


def test_a_join_whose_reply_is_lost_can_be_repeated(invitation, tmp_path, monkeypatch):
    def losing_the_reply(*arguments):
        yield from enrol(*arguments)
        raise Unreachable("The line went dead.")

    with monkeypatch.context() as patch, pytest.raises(VeilbandError, match="dead"):
        patch.setattr(homes, "enrol", losing_the_reply)
        Analyst.join(invitation, tmp_path)
    with pytest.raises(VeilbandError, match="again with the same invitation"):
        Analyst(tmp_path)
    assert Analyst.join(invitation, tmp_path).query().reports == 120


@pytest.mark.parametrize("first_release", [False, True])
def test_a_saved_credential_goes_only_to_its_own_authority(invitation, tmp_path, monkeypatch, first_release):
    if first_release:
        released_python("import sys, veilband; veilband.Analyst.join(*sys.argv[1:])", invitation, tmp_path)
    assert Analyst.join(invitation, tmp_path).study.name == "walk"
    sent = []

    def note_only(client, request):
        sent.append(request.credential)
        raise Unreachable("Nobody is there.", retry=False)

    monkeypatch.setattr(Client, "send", note_only)
    with pytest.raises(VeilbandError, match="Nobody"):
        Analyst.join(
            structs.replace(Invitation.decode(invitation), authority_url=free_url()).encode(), tmp_path
        )
    assert sent == [None]


def test_a_home_that_cannot_be_written_does_not_use_the_invitation(invitation, tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(VeilbandError, match="cannot be written to"):
        Analyst.join(invitation, tmp_path / "file")
    assert Analyst.join(invitation, tmp_path / "home").study.name == "walk"


def test_a_revoked_analyst_is_told_so_and_a_new_invitation_replaces_the_old(services, invitation, tmp_path):
    joined = Analyst.join(invitation, tmp_path)
    with services.roster() as roster:
        roster.revoke(invitation)
    with pytest.raises(VeilbandError, match="new invitation"):
        joined.query()
    Analyst.join(*services.invite("analyst", study="walk"), home=tmp_path)
    assert Analyst(tmp_path).query().reports == 120


def test_one_home_holds_a_device_and_several_studies_even_of_one_name(services, invitation, tmp_path):
    home = tmp_path / "home"
    with deployed(tmp_path / "site", make_study(name="walk")) as other:
        (for_device,) = other.invite("device")
        with pytest.raises(VeilbandError, match="for a device, and has not been used"):
            Analyst.join(for_device, home)
        Device.join(for_device, weight=1, home=home).report({"a0": 1, "a1": 0})
        other.add_study(make_study(name="sleep"))
        for name in ("walk", "sleep"):
            assert Analyst.join(*other.invite("analyst", study=name), home=home).study.name == name
        Analyst.join(invitation, home)

        names = ["Sleep", f"walk@{other.authority_url}", f"walk@{services.authority_url}"]
        assert [Analyst(home, name).query().reports for name in names] == [0, 1, 120]
    for name, message in {
        None: "several studies",
        "walk": "walk@http",
        "slep": "Did you mean 'sleep'",
    }.items():
        with pytest.raises(VeilbandError, match=message):
            Analyst(home, name)
    with pytest.raises(VeilbandError, match="cannot be reached"):
        Analyst(home, "sleep").query()


def test_a_private_ca_is_remembered_from_the_join(tmp_path):
    ca = trustme.CA()
    ca.cert_pem.write_to_path(tmp_path / "ca.pem")
    ca.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(tmp_path / "own.pem")
    (tmp_path / "own.pem").chmod(0o600)
    files = {"certificate": str(tmp_path / "own.pem"), "private_key": str(tmp_path / "own.pem")}
    with deployed(
        tmp_path / "site", started=False, collector_url=free_url().replace("http", "https")
    ) as site:
        folder = site.folders["collector"]
        site.folders["collector"] = replace(folder, settings=structs.replace(folder.settings, **files))
        site.start()
        trusting, wary = site.invite("analyst", 2)
        with pytest.raises(VeilbandError, match="--ca-file"):
            Analyst.join(wary, tmp_path / "wary").query()
        Analyst.join(trusting, tmp_path / "home", ca_file=tmp_path / "ca.pem")
        (tmp_path / "ca.pem").unlink()
        assert Analyst(tmp_path / "home").query().reports == 0


def test_the_credential_neither_prints_nor_pickles(analyst):
    assert homes.find(analyst.home, None).credential not in f"{analyst!r} {vars(analyst)}"
    with pytest.raises(TypeError, match="secret"):
        pickle.dumps(analyst)


def test_an_empty_home_says_how_to_join_and_is_not_made(tmp_path):
    assert "veilband analyst join" in run("analyst", "query", "--home", tmp_path / "no", status=1).stderr
    assert not (tmp_path / "no").exists()


def test_a_home_of_format_1_opens_whole():
    assert Analyst(FORMAT_1).study.attributes[1].categories == ("female", "male")
    kept = homes.find(FORMAT_1, "walk")
    assert (kept.authority, kept.collector) == ("https://authority.example", "https://collector.example")
    assert (kept.credential, kept.ca) == ("made-up-for-this-test-" * 2, None)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b'{"version": 2, "studies": []}', "format version 2. Upgrade"),
        (b'{"version": 1}', "damaged"),
        (b'{"version": 1, "study": "\xff"}', "damaged"),
        (b"", "damaged"),
    ],
)
def test_a_newer_or_damaged_home_is_refused_untouched(invitation, tmp_path, content, message):
    (file,) = shutil.copytree(FORMAT_1, tmp_path / "home").iterdir()
    file.write_bytes(content)
    for opening in (Analyst, lambda home: Analyst.join(invitation, home)):
        with pytest.raises(VeilbandError, match=message):
            opening(file.parent)
    assert [path.read_bytes() for path in file.parent.iterdir()] == [content]
