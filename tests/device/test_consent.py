import re

import pytest

from tests.device.world import daily, waves
from tests.helpers import ROOT, run
from veilband import Study
from veilband.device.choices import Allowance
from veilband.device.consent import Hosts, consent_for

# Every word of the study's own begins with zz, so that the test can set them aside.
OWN = {
    "name": "zzname",
    "epsilon": 2.0,
    "lowest_weight": "1/10",
    "about": {key: f"zz{key}" for key in ("title", "purpose", "investigator", "contact", "retention")},
    "groups": [{"name": "zzarm", "categories": ["zzcontrol", "zzcoached"]}],
    "attributes": [
        {"name": "steps", "label": "zzlabel", "unit": "zzunit", "mean_range": [0, 9]},
        {"name": "zzmood", "categories": ["zzlow", "zzhigh"]},
    ],
}


def fullest(**keys):
    """The longest text: by a link, with groups and with five choices."""
    study = Study.from_document(OWN | keys)
    allowance = Allowance(study, study.per_device)
    return consent_for(allowance, allowance.menu(), Hosts(page="zzhost"), by_link=True)


def our_words(text):
    return [word for word in re.findall(r"[\w'-]*\w", text) if not word.startswith("zz")]


def grade(text):
    """The Flesch-Kincaid grade. A syllable is a run of vowels, but for a silent e."""
    words = [word.lower() for word in our_words(text)]
    syllables = sum(
        max(1, len(re.findall("[aeiouy]+", re.sub("(?<![aeioul])e$", "", word)))) for word in words
    )
    return (
        0.39 * len(words) / len(re.findall(r"[a-z0-9]{2}\.(?:\s|$)", text))
        + 11.8 * syllables / len(words)
        - 15.59
    )


@pytest.mark.parametrize(
    "keys", [{}, {"rounds": daily(30, 3)}, {"rounds": daily(3)}, {"rounds": waves(0, 6, 12)}]
)
def test_the_main_part_is_short_and_plain(keys):
    consent = fullest(**keys)
    main = consent.text.partition("\nDetails\n")[0]
    assert len(consent.choices) == 5 and len(our_words(main)) <= 300
    assert grade(main) <= 8 < grade(consent.details[0])
    assert "ε" not in main and "weight" not in consent.text.lower()
    for word in re.findall(r"zz\w+", str(OWN)):
        assert word in main or word == "zzname"


@pytest.mark.parametrize(
    ("security", "consent"),
    [
        ("without the collector's help", "The authority alone could tell which noisy reports are yours"),
        ("Taking part, the timing", "that you take part, when you report, or which setting you chose"),
        ("Small crowds", "if few people share your group and setting"),
        ("One operator", "Whoever runs both services"),
        ("Addresses and times", "Both see your network address"),
        ("What is true of the group", "people like you may be true of you"),
        ("cannot be withdrawn", "cannot be taken back"),
    ],
)
def test_it_says_what_the_security_page_says(security, consent):
    assert security in " ".join((ROOT / "docs/security.md").read_text().split())
    assert consent in " ".join(fullest().text.split())


@pytest.mark.parametrize("count", range(1, 33))
def test_a_menu_has_both_ends_under_distinct_names_and_one_suggestion(count):
    levels = [f"{number}/{count}" for number in range(1, count + 1)]
    choices = fullest(lowest_weight=levels[0], levels=levels).choices
    assert (choices[0].level, choices[-1].level) == (0, count - 1)
    assert len({each.name for each in choices}) == len({each.level for each in choices}) == min(count, 5)
    assert sum(each.suggested for each in choices) == 1


def test_a_choices_meaning_is_for_all_its_reports_and_never_flatters():
    choices = fullest(rounds=daily(5), lowest_weight="1/10", levels=["1/10", "1/4", 1]).choices
    # The totals are 1, 2.5 and 10, at which the best guess is right 73.1%, 92.4% and 99.995% of the time.
    assert [re.findall(r"\d+ times|nearly always", each.meaning) for each in choices] == [
        ["74 times"],
        ["93 times"],
        ["nearly always"],
    ]
    assert [each.allowed for each in choices] == [True, True, False]


def test_the_command_prints_what_a_device_shows(world):
    file = world.folder / "study.toml"
    file.write_text('name = "board"\nepsilon = 2.0\n[[attributes]]\nname = "steps"\nedges = [5000]\n')
    world.services.add_study(Study.load(file))
    shown = []
    world.join(world.link(Study.load(file)), lambda consent: shown.append(consent.text) or 1)
    printed = run("consent", file, "--page-host", "page.example").stdout
    main = [text.split("Details")[0].splitlines() for text in (printed, *shown)]
    assert [line for line in main[0] if "page.example" not in line] == main[1]
    assert "page.example" in printed and "ε = 2 in total" in printed


@pytest.mark.parametrize(("per_device", "which"), [(2, "each about a random week"), (3, "one a week")])
def test_dates_and_bands_are_in_words(per_device, which):
    rounds = {"every": "week", "start": "2027-03-01", "end": "2027-03-21", "per_device": per_device}
    consent = fullest(rounds=rounds, attributes=[{"name": "steps", "edges": [4000, 8000]}])
    points = [point for section in consent.sections for point in section.points]
    assert f"At most {per_device} reports, {which} from 1 March 2027 to 21 March 2027." in points
    assert "steps: under 4000, 4000 to under 8000, 8000 or more" in points
