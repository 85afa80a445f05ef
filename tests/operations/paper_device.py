"""A device that follows docs/protocol.md and imports nothing of Veilband. It keeps its state in memory."""

import base64
import hashlib
import http.client
import json
import math
import os
import struct
from datetime import date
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
    require(
        url.startswith("https://") or (url.startswith("http://") and urlsplit(url).hostname == "127.0.0.1")
    )
    return url


def read_invitation(text):
    word = "".join(text.split())
    require(word.startswith("vb1_"), len(word) % 4 != 1)
    content = base64.urlsafe_b64decode(word[4:] + "==")
    require(content[-4:] == sha256(content[:-4])[:4], content[0] < 2)
    return ("device", "analyst")[content[0]], content[1:17], content[17:49], checked(content[49:-4].decode())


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
            (len(one["edges"]) + 1 if "edges" in one else len(one["categories"])) + (not one["required"])
            for one in self.attributes
        ]
        names = [one["name"] for one in self.attributes]
        self.targets = [[at] for at in range(len(names))]
        self.targets += [[names.index(name) for name in crosstab] for crosstab in self.study["crosstabs"]]
        require(plan["version"] == 1, self.mechanism in ("subset", "projection"))
        require(0.01 <= self.study["epsilon"] <= 20, len(self.weights) <= 32)
        require(len(names) <= 64, len(self.questions) <= 8192, *(2 <= k <= 1024 for k in self.sizes))
        for level, weight in enumerate(self.weights):
            require(Fraction(1, len(names)) <= weight <= 1)
            require(sum(one["share"] for one in self.questions if one["level"] == level) == 4096)
        for one in self.questions:
            group = one["attributes"]
            require(len(set(group)) == len(group), *(0 <= at < len(names) for at in group))
            require(0 <= one["level"] < len(self.weights), one["share"] > 0, self.cells(one) <= 4096)
            if self.mechanism == "subset":
                require(1 <= one["size"] < self.cells(one))
            else:
                require(1 <= one["size"] <= 2**31, group in self.targets)
        self.report_length = 2 + max(map(self.width, self.questions))

    def cells(self, question):
        return math.prod(self.sizes[at] for at in question["attributes"])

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

    def code(self, at, value):
        attribute = self.attributes[at]
        if value is None:
            require(not attribute["required"])
            return self.sizes[at] - 1
        if "edges" in attribute:
            return sum(edge <= value for edge in attribute["edges"])
        return [str(one).lower() for one in attribute["categories"]].index(str(value).strip().lower())

    def cell(self, number, values):
        cell = 0
        for at in self.questions[number]["attributes"]:
            cell = cell * self.sizes[at] + self.code(at, values.get(self.attributes[at]["name"]))
        return cell

    def round_of(self, day):
        if (rounds := self.study.get("rounds")) is None:
            return 0
        start = date.fromisoformat(rounds["start"])
        if rounds["every"] == "month":
            return 12 * (day.year - start.year) + day.month - start.month
        return (day - start).days // (7 if rounds["every"] == "week" else 1)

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
    def __init__(self, invitation, level):
        role, code, pin, self.authority = read_invitation(invitation)
        offer = post(self.authority, "/v1/offers", {"code": text_of(code)})
        require(offer["role"] == role == "device")
        self.plan, self.collector = (
            Plan(base64.b64decode(offer["plan"]), pin),
            checked(offer["collector_url"]),
        )
        self.level, self.saved = level, {}
        self.credential = base64.urlsafe_b64encode(os.urandom(32)).decode().rstrip("=")
        request = {"code": text_of(code), "level": level}
        self.participant = post(self.authority, "/v1/enrolments", request, self.credential)["participant"]

    def report(self, day, values):
        number = self.plan.round_of(day)
        if number not in self.saved:
            self.saved[number] = self.plan.draw_report(self.level, values)
        request = {"purpose": "upload", "collector_url": self.collector, "round": number}
        request["device"] = {"software": "paper/1", "system": "test"}
        ticket = post(self.authority, "/v1/tickets", request, self.credential)
        ticket_id, key = base64.b64decode(ticket["id"]), base64.b64decode(ticket["key"])
        sealed = seal(ticket_id, key, "report", self.saved[number], os.urandom(12))
        envelopes = [{"ticket": ticket["id"], "sealed": text_of(sealed)}]
        return post(self.collector, "/v1/reports", {"envelopes": envelopes})["outcomes"][0]["state"]
