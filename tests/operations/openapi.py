"""Makes docs/openapi.json from the messages' types: run `python -m tests.operations.openapi`."""

import json

import msgspec

from tests.helpers import ROOT
from veilband.protocol import coordination as c
from veilband.protocol import messages as m
from veilband.protocol import problems
from veilband.protocol.queries import Query
from veilband.service.settings import DEFAULT_PORTS
from veilband.stats.estimates import Answer

FILE = ROOT / "docs/openapi.json"

NONE, OPTIONAL, BEARER = [], [{}, {"bearer": []}], [{"bearer": []}]
CALLS = {
    m.OFFERS: ("authority", "Read an invitation's offer", m.OfferRequest, m.Offer, OPTIONAL),
    m.ENROLMENTS: ("authority", "Use an invitation", m.EnrolmentRequest, m.Enrolment, BEARER),
    m.STANDING: (
        "authority",
        "Learn one's standing, tighten or leave",
        m.StandingRequest,
        m.Standing,
        BEARER,
    ),
    m.TICKETS: ("authority", "Get a ticket", m.TicketRequest, m.Ticket, BEARER),
    m.KEYS: ("authority", "Fetch tickets' keys, as a collector", m.KeyRequest, m.Keys, BEARER),
    m.PLANS: ("authority", "Fetch a plan, as a collector", m.PlanRequest, m.PlanReply, BEARER),
    m.STUDIES: (
        "authority",
        "Fetch a study's standing, as a collector",
        m.PlanRequest,
        m.StudyStanding,
        BEARER,
    ),
    c.INVITE: ("authority", "Invite a participant, as a coordinator", c.InviteRequest, c.Invited, BEARER),
    c.REISSUE: ("authority", "Replace an invitation, as a coordinator", c.ReissueRequest, c.Invited, BEARER),
    c.REVOKE: ("authority", "Revoke a participant, as a coordinator", c.RevokeRequest, c.Invited, BEARER),
    c.STATUS: ("authority", "Count participants, as a coordinator", c.StatusRequest, c.Progress, BEARER),
    c.PARTICIPANTS: (
        "authority",
        "List participants, as a coordinator",
        c.ParticipantsRequest,
        c.Participants,
        BEARER,
    ),
    m.REPORTS: ("collector", "Upload sealed reports", m.Upload, m.Receipt, NONE),
    m.QUERIES: ("collector", "Send a sealed Query, for a sealed Answer", m.Envelope, m.Envelope, NONE),
}
PAGES = {
    "/healthz": ("Whether the process is alive", "application/json"),
    "/readyz": ("Whether it can reach all that it needs", "application/json"),
    "/metrics": ("Prometheus metrics, for declared monitors", "text/plain"),
}


def reference(kind):
    return {"schema": {"$ref": f"#/components/schemas/{kind.__name__}"}}


def servers(*parties):
    return [{"url": f"http://127.0.0.1:{DEFAULT_PORTS[party]}", "description": party} for party in parties]


def operation(path, summary, security, content):
    problem = {"$ref": "#/components/responses/Problem"}
    responses = {"200": {"description": "Success", "content": content}, "4XX": problem, "5XX": problem}
    name = path.rpartition("/")[2]
    return {"operationId": name, "summary": summary, "security": security, "responses": responses}


def spell_base64(schema):
    """Tools take `contentEncoding` as a remark, and obey a pattern."""
    if schema.get("contentEncoding") != "base64":
        return schema
    # Bytes of a fixed length are 16 or 32 long.
    patterns = {24: "[A-Za-z0-9+/]{22}==", 44: "[A-Za-z0-9+/]{43}="}
    anything = "([A-Za-z0-9+/]{4})*([A-Za-z0-9+/]{2}==|[A-Za-z0-9+/]{3}=)?"
    return schema | {"pattern": f"^{patterns[schema['maxLength']] if 'maxLength' in schema else anything}$"}


def document():
    kinds = [kind for _, _, *pair, _ in CALLS.values() for kind in pair] + [problems.Problem, Query, Answer]
    _, schemas = msgspec.json.schema_components(
        kinds, schema_hook=lambda _: {"title": "Any"}, ref_template="#/components/schemas/{name}"
    )
    schemas["Upload"]["properties"]["envelopes"]["maxItems"] = m.MOST_ENVELOPES
    paths = {}
    for path, (party, summary, request, reply, security) in CALLS.items():
        post = operation(path, summary, security, {"application/json": reference(reply)})
        post["requestBody"] = {"required": True, "content": {"application/json": reference(request)}}
        paths[path] = {"servers": servers(party), "post": post}
    for path, (summary, media_type) in PAGES.items():
        paths[path] = {
            "servers": servers(*DEFAULT_PORTS),
            "get": operation(path, summary, NONE, {media_type: {}}),
        }
    known = [one for one in vars(problems).values() if isinstance(one, problems.Problem)]
    examples = {one.name: {"value": msgspec.to_builtins(one)} for one in known}
    problem = {
        "description": "Refused. `retry` says whether trying again can help.",
        "headers": {"Retry-After": {"schema": {"type": "integer"}}},
        "content": {problems.MEDIA_TYPE: reference(problems.Problem) | {"examples": examples}},
    }
    return {
        "openapi": "3.1.0",
        "info": {"title": "Veilband", "version": "1", "description": "protocol.md explains the bytes."},
        "paths": paths,
        "components": {
            "securitySchemes": {"bearer": {"type": "http", "scheme": "bearer"}},
            "responses": {"Problem": problem},
            "schemas": json.loads(json.dumps(schemas), object_hook=spell_base64),
        },
    }


if __name__ == "__main__":
    FILE.write_text(json.dumps(document(), indent=1) + "\n")
