"""Generated requests to real services. None may give a 500 or change a tally."""

import asyncio
import json
import struct
from base64 import b64encode

import msgspec
import pytest
import schemathesis
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st
from schemathesis import GenerationMode, checks

from tests.deployment import DATABASES, deployed
from tests.helpers import make_study
from tests.operations import openapi
from tests.operations import paper_device as paper
from tests.services import wire
from veilband.authority.service import Authority
from veilband.collector.service import Collector
from veilband.privacy.plan import Plan, Question
from veilband.protocol import messages, problems
from veilband.protocol.invitation import Invitation
from veilband.protocol.sealing import Direction

DOCUMENT = json.loads(openapi.FILE.read_text())
SCHEMA = schemathesis.openapi.from_dict(DOCUMENT)
ROUNDS = {"every": "month", "start": "2020-01-01", "end": "2021-01-01", "grace_days": 3660}
# A short list, the longest list, a mask with spare bits, and a projection.
PLANS = [
    Plan(
        make_study((75,), name="sets"),
        tuple(map(Question, [0] * 3, [(0,)] * 3, (2, 32, 33), (2048, 1024, 1024))),
    ),
    Plan(make_study((5,), name="signs", mechanism="projection"), (Question(0, (0,), 1000, 4096),)),
]
quick = settings(max_examples=20, phases=[Phase.generate], suppress_health_check=list(HealthCheck))


@pytest.fixture(scope="module", params=DATABASES)
def running(request, tmp_path_factory):
    with deployed(tmp_path_factory.mktemp("generated"), make_study(rounds=ROUNDS), request.param) as services:
        with services.roster() as roster:
            for plan in PLANS:
                roster.registry.add_study(plan)
        services.add_study(make_study(name="arms", groups=[{"name": "arm", "categories": ["a", "b"]}]))
        services.clock.set(1.6e9)
        services.device, services.analyst = (
            wire.join(services.invite(role, study="test")[0]) for role in ("device", "analyst")
        )
        assert services.device.report() == ["stored"]
        yield services


@pytest.fixture
def services(running):
    def contents():
        return [
            sorted(running.sql("collector", f"SELECT * FROM {table}")) for table in ("tallies", "reports")
        ]

    before = contents()
    yield running
    assert contents() == before
    assert '"level": "error"' not in running.log("authority") + running.log("collector")


def test_the_openapi_file_is_that_of_the_services(tmp_path):
    assert openapi.document() == DOCUMENT, "run: python -m tests.operations.openapi"
    SCHEMA.validate()

    async def routes(folders):
        found = {}
        for party, service in (
            ("authority", Authority(folders["authority"], float)),
            ("collector", Collector(folders["collector"], float)),
        ):
            found |= {path: (party, route.request.type) for path, route in service.routes.items()}
            await service.close()
        return found

    with deployed(tmp_path, started=False) as idle:
        assert asyncio.run(routes(idle.folders)) == {
            path: (party, request) for path, (party, _, request, *_) in openapi.CALLS.items()
        }


def with_real_values(body, real):
    """Guessed IDs stop at the first look-up. Real ones carry the rest of a generated body further in."""
    if isinstance(body, dict):
        return {key: real[key] if key in real else with_real_values(part, real) for key, part in body.items()}
    return [with_real_values(part, real) for part in body] if isinstance(body, list) else body


@pytest.mark.parametrize("path", DOCUMENT["paths"])
def test_schemathesis_finds_no_fault(services, path):
    operation = SCHEMA[path]["POST" if path in openapi.CALLS else "GET"]
    urls = [services.folders[one["description"]].settings.url for one in DOCUMENT["paths"][path]["servers"]]
    collector = services.folders["collector"].secret("credential")
    own = [services.device.credential, services.analyst.credential]
    bearers = {messages.KEYS: [collector], messages.PLANS: [collector], messages.STUDIES: [collector]}
    bearers[messages.TICKETS] = own
    # A device of its own, since a generated request may have it leave.
    bearers[messages.STANDING] = [wire.join(services.invite(study="test")[0]).credential, own[1]]
    if "/coordinator/" in path:
        bearers[path] = services.invite("coordinator", study="arms")
        with services.roster() as roster:
            roster.invite(roster.registry.named("arms"), "device", ["P1"], {"arm": "a"})
    ticket = b64encode(
        (services.analyst if path == messages.QUERIES else services.device).ticket().id
    ).decode()
    real = {
        "code": b64encode(Invitation.decode(services.invite(study="test")[0]).code).decode(),
        "pin": b64encode(messages.pin_of(PLANS[0].to_json())).decode(),
        "collector_url": services.collector_url,
        "label": "P1",
        "ticket": ticket,
        "tickets": [ticket],
    }
    wanted = [
        checks.not_a_server_error,
        checks.status_code_conformance,
        checks.content_type_conformance,
        checks.response_headers_conformance,
        checks.response_schema_conformance,
    ]

    def send(case):
        for url in urls:
            case.validate_response(case.call(base_url=url), wanted)
            for bearer in bearers.get(path, [messages.new_credential()]):
                options = {"base_url": url, "headers": {"Authorization": f"Bearer {bearer}"}}
                response = case.call(**options)
                case.validate_response(response, wanted)
                if isinstance(case.body, dict):
                    changed = operation.Case(
                        body=with_real_values(case.body, real), media_type=case.media_type
                    )
                    changed.validate_response(changed.call(**options), wanted)

    for mode in GenerationMode if path in openapi.CALLS else [GenerationMode.POSITIVE]:
        quick(given(operation.as_strategy(generation_mode=mode))(send))()


def could_be_honest(plan, report):
    """By the specification: a report is valid just if spelling its own content gives the same bytes."""
    if len(report) != plan.report_length or (number := int.from_bytes(report[:2], "little")) >= len(
        plan.questions
    ):
        return False
    question, answer = plan.questions[number], int.from_bytes(report[2:], "little")
    size, cells = question["size"], range(plan.cells(question))
    if plan.mechanism == "projection":
        return answer // 2 < size
    if size <= 32:
        members = set(struct.unpack_from(f"<{size}H", report, 2)) & set(cells)
    else:
        members = {cell for cell in cells if answer >> cell & 1}
    return len(members) == size and plan.spell_set(number, members) == report


@pytest.mark.parametrize("plan", PLANS, ids=lambda plan: plan.study.name)
def test_the_collector_takes_just_the_reports_that_the_specification_allows(running, plan):
    device = wire.join(running.invite(study=plan.study.name)[0])
    on_paper, ticket = paper.Plan(plan.to_json(), messages.pin_of(plan.to_json())), device.ticket()
    honest = st.builds(device.noisy)
    place = st.integers(0, plan.report_length)
    edited = st.builds(
        lambda report, at, new, cut: report[:at] + new + report[at + (len(new) if cut is None else cut) :],
        honest,
        st.integers(0, 12) | place,
        st.binary(max_size=3),
        st.none() | place,
    )
    # With the slot filled, a report that fits is a repeat, so no tally may change.
    assert device.report() == ["stored"]
    before, seen = sorted(running.sql("collector", "SELECT * FROM tallies")), set()

    @settings(quick, max_examples=60)
    @given(st.lists(edited | st.binary(max_size=80), min_size=8, max_size=20))
    def send(reports):
        reports = [device.noisy(), *reports]
        outcomes = wire.upload(running.collector_url, *(wire.sealed(ticket, report) for report in reports))
        assert outcomes == ["repeat" if could_be_honest(on_paper, one) else "bad-report" for one in reports]
        seen.update(outcomes[1:])

    send()
    assert seen == {"repeat", "bad-report"}
    assert sorted(running.sql("collector", "SELECT * FROM tallies")) == before


def test_a_damaged_report_leaves_an_empty_slot_empty(services):
    device = wire.join(services.invite(study="sets")[0])
    on_paper, ticket = paper.Plan(PLANS[0].to_json(), messages.pin_of(PLANS[0].to_json())), device.ticket()

    @quick
    @given(st.integers(0, 2), st.binary(min_size=4, max_size=64))
    def send(number, answer):
        if not could_be_honest(on_paper, report := on_paper.padded(number, answer)):
            assert wire.upload(services.collector_url, wire.sealed(ticket, report)) == problems.BAD_REPORT

    send()


def test_generated_queries_are_answered_or_refused(services):
    """Schemathesis cannot seal, so the inside of a query is generated here."""
    ticket, seen = services.analyst.ticket(), set()
    names = st.lists(st.sampled_from(["a0", "A1", "", "\0"]) | st.text(max_size=3), max_size=3)
    fields = {
        "attributes": st.none() | names,
        "crosstabs": st.none() | st.lists(names, max_size=2),
        "end": st.dates(),
        "by": st.sampled_from(["all", "week", "year"]),
        "confidence": st.floats(0, 1) | st.floats() | st.integers(),
        "assume_independent": st.booleans(),
    }
    queries = st.fixed_dictionaries({}, optional=fields | {"start": st.dates()}).map(msgspec.json.encode)

    @settings(quick, max_examples=100)
    @given(queries | st.binary(max_size=20) | st.just(b'{"attributes":' + b"[" * 50_000))
    def send(query):
        envelope = wire.sealed(ticket, query, Direction.QUERY)
        reply = wire.post(services.collector_url, messages.QUERIES, envelope, messages.Envelope)
        seen.add(reply.name if isinstance(reply, problems.Problem) else "answered")

    send()
    assert seen == {"answered", "bad-query", "malformed"}
