"""AES-256-GCM under a ticket's key. A sealed message is a fresh nonce, the ciphertext and the tag."""

import os
from enum import Enum

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from veilband.protocol.messages import Envelope
from veilband.protocol.problems import BAD_SEAL, Refused

NONCE_BYTES = 12


class Direction(bytes, Enum):
    """The start of the associated data: the version and the direction. The ticket's ID follows."""

    REPORT = b"veilband/1/report/"
    QUERY = b"veilband/1/query/"
    ANSWER = b"veilband/1/answer/"


def seal(ticket_id: bytes, key: bytes, direction: Direction, message: bytes) -> Envelope:
    nonce = os.urandom(NONCE_BYTES)
    return Envelope(ticket_id, nonce + AESGCM(key).encrypt(nonce, message, direction + ticket_id))


def unseal(envelope: Envelope, key: bytes, direction: Direction) -> bytes:
    """The message inside. All failures look alike."""
    sealed = envelope.sealed
    try:
        return AESGCM(key).decrypt(sealed[:NONCE_BYTES], sealed[NONCE_BYTES:], direction + envelope.ticket)
    except (InvalidTag, ValueError):
        raise Refused(BAD_SEAL) from None
