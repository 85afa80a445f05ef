"""A device that follows docs/protocol.md and imports nothing of Veilband. It keeps its state in memory."""

import base64
import hashlib
import http.client
import json
import math
import os
import re
import struct
import unicodedata
from calendar import monthrange
from datetime import date, timedelta
from fractions import Fraction
from urllib.parse import urlsplit

from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from cryptography.hazmat.primitives.ciphers.aead import AESGCM


class Rejected(Exception):
    pass


def require(*conditions):
    if not all(conditions):
        raise Rejected


def sha256(content):
    return hashlib.sha256(content).digest()


def text_of(content):
    return base64.b64encode(content).decode()


def checked(url):
    require(not set("@?#%") & set(url))
    loopback = re.fullmatch(r"localhost|::1|127(\.\d+){3}", urlsplit(url).hostname)
    require(url.startswith("https://") or (url.startswith("http://") and loopback))
    return url


def read_invitation(text):
    word = "".join(text.split()).split("#")[-1]
    require(word.startswith("vb1_"), len(word) % 4 != 1)
    content = base64.urlsafe_b64decode(word[4:] + "==")
    require(content[-4:] == sha256(content[:-4])[:4], content[0] < 2)
    return ("device", "analyst")[content[0]], content[1:17], content[17:49], checked(content[49:-4].decode())


def credential_for(text):
    secret = sha256(b"veilband/1/credential/" + read_invitation(text)[1]) if "#" in text else os.urandom(32)
    return base64.urlsafe_b64encode(secret).decode().rstrip("=")


def category(categories, value):
    def folded(text):
        return unicodedata.normalize("NFC", str(text).strip().casefold())

    require(folded(value) in map(folded, categories))
    return list(map(folded, categories)).index(folded(value))


def scale_code(value, low, high):
    return round((min(max(value, low), high) - low) / (high - low) * 2**24)


def grid_point(code, grid, draw):
    return (code * (grid - 1) + draw) >> 24


def calendar(rounds, joined=None):
    """Each round's first, last and closing day."""
    start, end, one = date.fromisoformat(rounds["start"]), date.fromisoformat(rounds["end"]), timedelta(1)

    def after(day, periods):
        if rounds["every"] != "month":
            return day + periods * (7 if rounds["every"] == "week" else 1) * one
        year, month = divmod(12 * day.year + day.month - 1 + periods, 12)
        return date(year, month + 1, min(day.day, monthrange(year, month + 1)[1]))

    if "waves" in rounds:
        origin = max(start, joined)
        spans = [(after(origin, wave), after(origin, wave + 1) - one) for wave in rounds["waves"]]
    else:
        origin, spans = start.replace(day=1) if rounds["every"] == "month" else start, []
        while (first := after(origin, len(spans))) <= end:
            spans.append((max(start, first), min(end, after(origin, len(spans) + 1) - one)))
    return [(first, last, last + rounds["grace_days"] * one) for first, last in spans]


def round_of(rounds, day, joined=None):
    if rounds is None:
        return 0
    return next(
        (at for at, (first, last, _) in enumerate(calendar(rounds, joined)) if first <= day <= last), None
    )


def random_u32():
    return int.from_bytes(os.urandom(4))


def below(n):
    while (draw := random_u32() // (2**32 // n)) >= n:
        pass
    return draw


def threshold(mechanism, budget, cells, size):
    odds = math.expm1(budget) * size / cells if mechanism == "subset" else math.exp(budget)
    return math.floor(4294967296.0 * odds / (1 + odds) - 1 / 1024)


def phi_key(seed):
    return sha256(b"veilband/1/phi/" + seed.encode())


def phi_is_positive(seed, target, row, column):
    aes = Cipher(algorithms.AES(phi_key(seed)), modes.ECB()).encryptor()
    block = aes.update(struct.pack("<4I", row, column // 128, target, 0))
    return block[column % 128 // 8] >> column % 8 & 1


def seal(ticket_id, key, label, message, nonce):
    return nonce + AESGCM(key).encrypt(nonce, message, f"veilband/1/{label}/".encode() + ticket_id)


class Plan:
    def __init__(self, content, pin):
        require(sha256(content) == pin)
        plan = json.loads(content)
        self.study, self.questions = plan["study"], plan["questions"]
        self.attributes, self.mechanism = self.study["attributes"], self.study["mechanism"]
        self.seed = self.study.get("seed", self.study["name"])
        self.weights = [Fraction(level) for level in self.study["levels"]]
        self.sizes = [
            (len(one.get("categories", ())) or len(one.get("edges", ())) + 1) + (not one["required"])
            for one in self.attributes
        ]
        names = [one["name"] for one in self.attributes]
        self.means = [at for at, one in enumerate(self.attributes) if "mean_range" in one]
        banded = [at for at, one in enumerate(self.attributes) if "edges" in one or "categories" in one]
        crosstabs = [[names.index(name) for name in crosstab] for crosstab in self.study["crosstabs"]]
        self.targets = [[at] for at in banded] + crosstabs
        for mean, at in enumerate(self.means, len(names)):
            holding = [target for target in ([at], *crosstabs) if at in target]
            self.targets += [[mean if member == at else member for member in target] for target in holding]
        require(plan["version"] in (1, 2), self.mechanism in ("subset", "projection"))
        require(0.01 <= self.study["epsilon"] <= 20, len(self.weights) <= 32)
        require(
            len(names) <= 64, len(self.questions) <= 8192, *(2 <= self.sizes[at] <= 1024 for at in banded)
        )
        for level, weight in enumerate(self.weights):
            require(Fraction(self.study.get("lowest_weight", f"1/{len(names)}")) <= weight <= 1)
            require(sum(one["share"] for one in self.questions if one["level"] == level) == 4096)
        for one in self.questions:
            group = one["attributes"]
            require(len(set(group)) == len(group), *(0 <= at < len(names + self.means) for at in group))
            require(2 <= one.get("grid", 0) <= 128 if max(group) >= len(names) else "grid" not in one)
            require(0 <= one["level"] < len(self.weights), one["share"] > 0, self.cells(one) <= 4096)
            if self.mechanism == "subset":
                require(1 <= one["size"] < self.cells(one))
            else:
                require(1 <= one["size"] <= 2**31, group in self.targets)
        self.report_length = 2 + max(map(self.width, self.questions))

    def attribute(self, at):
        return (self.attributes + [self.attributes[mean] for mean in self.means])[at]

    def in_band(self, question, at):
        return at >= len(self.sizes) and self.means[at - len(self.sizes)] in question["attributes"]

    def size(self, question, at):
        if self.in_band(question, at):
            return 1 + max(1, (question["grid"] - 1) // (len(self.attribute(at).get("edges", ())) + 1))
        return (
            self.sizes[at]
            if at < len(self.sizes)
            else question["grid"] + (not self.attribute(at)["required"])
        )

    def cells(self, question):
        return math.prod(self.size(question, at) for at in question["attributes"])

    def width(self, question):
        if self.mechanism == "projection":
            return 4
        return 2 * question["size"] if question["size"] <= 32 else (self.cells(question) + 7) // 8

    def question_for(self, level, draw):
        for number, question in enumerate(self.questions):
            if question["level"] == level:
                if draw < question["share"]:
                    return number
                draw -= question["share"]
        raise AssertionError

    def code(self, question, at, value):
        attribute = self.attribute(at)
        if value is None:
            require(not attribute["required"])
            return 0 if self.in_band(question, at) else self.size(question, at) - 1
        if self.in_band(question, at):
            (low, high), edges = attribute["mean_range"], attribute.get("edges", ())
            band = sum(edge <= value for edge in edges)
            c, c0, c1 = (
                scale_code(each, low, high) for each in (value, *[low, *edges, high][band : band + 2])
            )
            return grid_point((c - c0) * 2**24 // max(c1 - c0, 1), self.size(question, at), below(2**24))
        if at >= len(self.sizes):
            return grid_point(scale_code(value, *attribute["mean_range"]), question["grid"], below(2**24))
        if "categories" in attribute:
            return category(attribute["categories"], value)
        return sum(edge <= value for edge in attribute.get("edges", ()))

    def cell(self, number, values):
        cell, question = 0, self.questions[number]
        for at in question["attributes"]:
            cell = cell * self.size(question, at) + self.code(
                question, at, values.get(self.attribute(at)["name"])
            )
        return cell

    def spell_set(self, number, members):
        if len(members) <= 32:
            return self.padded(number, struct.pack(f"<{len(members)}H", *sorted(members)))
        mask = sum(1 << member for member in members)
        return self.padded(number, mask.to_bytes(self.width(self.questions[number]), "little"))

    def spell_sign(self, number, row, sign):
        return self.padded(number, struct.pack("<I", 2 * row + sign))

    def padded(self, number, answer):
        return (struct.pack("<H", number) + answer).ljust(self.report_length, b"\0")

    def draw_report(self, level, values):
        number = self.question_for(level, below(4096))
        question, true_cell = self.questions[number], self.cell(number, values)
        cells, size = self.cells(question), question["size"]
        coin = random_u32() < threshold(
            self.mechanism, self.weights[level] * self.study["epsilon"], cells, size
        )
        if self.mechanism == "projection":
            row = below(size)
            sign = phi_is_positive(self.seed, self.targets.index(question["attributes"]), row, true_cell)
            return self.spell_sign(number, row, sign if coin else 1 - sign)
        members = {true_cell if coin else below(cells)}
        while len(members) < size:
            members.add(below(cells))
        return self.spell_set(number, members)


def post(url, path, message, credential=None):
    connection = http.client.HTTPConnection(urlsplit(url).netloc, timeout=60)
    headers = {"Authorization": f"Bearer {credential}"} if credential else {}
    # Some C libraries escape every slash, as JSON allows.
    connection.request("POST", path, json.dumps(message).replace("/", r"\/").encode(), headers)
    response = connection.getresponse()
    reply = json.load(response)
    connection.close()
    if response.status != 200:
        raise Rejected(reply["type"])
    return reply


class Device:
    def __init__(self, invitation, level, today=None):
        role, code, pin, self.authority = read_invitation(invitation)
        self.credential = credential_for(invitation)
        offer = post(self.authority, "/v1/offers", {"code": text_of(code)}, self.credential)
        require(offer["role"] == role == "device")
        self.plan, self.collector = (
            Plan(base64.b64decode(offer["plan"]), pin),
            checked(offer["collector_url"]),
        )
        self.level, self.saved = level, {}
        request = {"code": text_of(code), "level": level, "consent": offer["standing"]["study"]["revision"]}
        request |= {"day": str(today)} if today else {}
        enrolment = post(self.authority, "/v1/enrolments", request, self.credential)
        self.participant, self.joined = enrolment["participant"], date.fromisoformat(enrolment["joined"])

    def report(self, day, values):
        number = round_of(self.plan.study.get("rounds"), day, self.joined)
        if number not in self.saved:
            self.saved[number] = self.plan.draw_report(self.level, values), os.urandom(16)
        report, tag = self.saved[number]
        request = {
            "purpose": "upload",
            "collector_url": self.collector,
            "round": number,
            "draw": text_of(tag),
        }
        request["device"] = {"software": "paper/1", "system": "test"}
        ticket = post(self.authority, "/v1/tickets", request, self.credential)
        ticket_id, key = base64.b64decode(ticket["id"]), base64.b64decode(ticket["key"])
        sealed = seal(ticket_id, key, "report", report, os.urandom(12))
        envelopes = [{"ticket": ticket["id"], "sealed": text_of(sealed)}]
        return post(self.collector, "/v1/reports", {"envelopes": envelopes})["outcomes"][0]["state"]
