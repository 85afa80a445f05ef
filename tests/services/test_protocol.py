import asyncio
import pickle
import re
import shlex
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.helpers import make_study
from veilband.errors import VeilbandError
from veilband.protocol import messages, problems
from veilband.protocol.invitation import Invitation
from veilband.protocol.sealing import Direction, seal, unseal
from veilband.protocol.urls import checked_url
from veilband.service.grouping import Grouper
from veilband.stats.planner import plan_for

NEW = messages.Standing(messages.StudyStanding(now=0))
INVITATION = Invitation("https://join.example/a", "analyst", bytes(range(16)), bytes(range(32)))


@given(st.binary(min_size=16, max_size=16), st.binary(min_size=32, max_size=32), st.integers(1, 65535))
def test_an_invitation_is_one_safe_word(code, pin, port):
    invitation = Invitation(f"http://127.0.0.1:{port}", "device", code, pin)
    word = invitation.encode()
    assert shlex.quote(word) == word and re.fullmatch(r"\w[\w-]+", word)
    assert Invitation.decode(f" {word[:40]}\r\n{word[40:]}\n") == invitation


def test_a_damaged_invitation_is_refused():
    word = INVITATION.encode()
    cut = [word[:length] for length in range(len(word))]
    mistyped = [word[:at] + "AB"[word[at] == "A"] + word[at + 1 :] for at in range(len(word) - 1)]
    for text in (*cut, *mistyped, "vb1_é", None):
        with pytest.raises(VeilbandError, match="Copy"):
            Invitation.decode(text)


def test_an_offer_must_be_what_the_invitation_pinned():
    plan = plan_for(make_study())
    invitation = Invitation("https://a.example", "device", bytes(16), messages.pin_of(plan.to_json()))
    assert invitation.plan_in(messages.Offer("device", "p", plan.to_json(), "https://c.example", NEW)) == plan
    for offer in (
        messages.Offer("device", "p", plan_for(make_study(epsilon=9.0)).to_json(), "https://c.example", NEW),
        messages.Offer("analyst", "p", plan.to_json(), "https://c.example", NEW),
        messages.Offer("device", "p", plan.to_json(), "http://c.example", NEW),
    ):
        with pytest.raises(VeilbandError):
            invitation.plan_in(offer)


@pytest.mark.parametrize(
    "url", ["http://127.0.0.1:80", "http://[::1]:1", "http://localhost", "https://a.example/v"]
)
def test_tls_and_loopback_are_allowed(url):
    assert checked_url(url + "/") == url


@pytest.mark.parametrize(
    "url",
    [
        "http://a.example",
        "http://10.0.0.1",
        "http://0.0.0.0",
        "http://127.0.0.1.a.example",
        "http://localhost.a.example",
        "http://127.0.0.1@a.example",
        "http://a.example\\@127.0.0.1",
        "https://a.example?x",
        "https://a.example:99999",
        "https://a.example\n",
        "ftp://127.0.0.1",
        "",
    ],
)
def test_other_urls_are_refused(url):
    with pytest.raises(VeilbandError):
        checked_url(url)


@given(st.binary(max_size=600))
def test_sealing_is_fresh_and_bound_to_its_direction(message):
    first, second = (seal(bytes(16), bytes(32), Direction.QUERY, message) for _ in range(2))
    assert first != second and len(first.sealed) == len(message) + 28
    assert unseal(first, bytes(32), Direction.QUERY) == message
    with pytest.raises(problems.Refused):
        unseal(first, bytes(32), Direction.ANSWER)


@pytest.mark.parametrize(
    "secret", [INVITATION, messages.Ticket(b"i", b"k", 0), messages.Grant(b"k", "query", b"p", None, None)]
)
def test_secrets_neither_print_nor_pickle(secret):
    assert repr(secret) == str(secret) == f"<{type(secret).__name__}>"
    with pytest.raises(TypeError):
        pickle.dumps(secret)


def test_the_protocol_loads_no_heavy_library():
    program = (
        "import sys; from veilband.protocol import invitation, queries, sealing;"
        "assert not {'numpy', 'sqlalchemy', 'aiohttp'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", program], check=True)


def test_a_queue_groups_its_work_is_bounded_and_outlives_a_failure():
    groups = []

    async def work(items):
        groups.append(items)
        return [1 / item for item in items]

    async def scene():
        queue = Grouper(work, largest=3, most_waiting=5)
        waiting = [queue.submit(items) for items in ([1], [2, 4], [0, 5])]
        with pytest.raises(problems.Refused, match="busy"):
            queue.submit([8])
        results = await asyncio.gather(*waiting, return_exceptions=True)
        assert results[:2] == [[1], [0.5, 0.25]] and isinstance(results[2], ZeroDivisionError)
        assert await queue.submit([8]) == [0.125]

    asyncio.run(scene())
    assert groups == [[1, 2, 4], [0, 5], [8]]


def test_a_queue_gathers_only_after_a_crowd():
    sizes = []

    async def work(items):
        sizes.append(len(items))
        return items

    async def straggle(queue, turns):
        for _ in range(turns):
            await asyncio.sleep(0)
        await queue.submit([turns])

    async def scene():
        queue = Grouper(work, largest=10, most_waiting=10, gather=True)
        for turns in ((0, 3), (0, 0, 0), (0, 3, 6), (0,), (0, 3)):
            await asyncio.gather(*(straggle(queue, count) for count in turns))

    asyncio.run(scene())
    assert sizes == [1, 1, 3, 3, 1, 1, 1]
