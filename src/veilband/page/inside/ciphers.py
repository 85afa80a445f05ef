"""Stands in for `cryptography`, which has no build for browsers. The ciphers are those of @noble/ciphers.

Only what a device calls is here: AES-256 as a key stream, as single blocks, and in GCM.
"""

import sys
from collections.abc import Callable
from types import ModuleType, SimpleNamespace

Aes = Callable[[str, bytes, bytes, bytes, bytes], bytes | None]
"""Takes the operation, key, nonce, associated data and message. Gives None if it fails."""

_BLOCK = 16
_aes: Aes


class InvalidTag(Exception):
    pass


class AESGCM:
    def __init__(self, key: bytes) -> None:
        self._key = key

    def encrypt(self, nonce: bytes, message: bytes, associated: bytes) -> bytes:
        return _run("seal", self._key, message, nonce, associated)

    def decrypt(self, nonce: bytes, sealed: bytes, associated: bytes) -> bytes:
        try:
            return _run("unseal", self._key, sealed, nonce, associated)
        except ValueError:
            raise InvalidTag from None


class Cipher:
    """In counter mode from a first counter block, or block by block if there is none."""

    def __init__(self, key: bytes, counter: bytes | None) -> None:
        self._key, self._counter, self._position = key, counter, 0

    def encryptor(self) -> "Cipher":
        return self

    def update(self, message: bytes | memoryview) -> bytes:
        if self._counter is None:
            return _run("blocks", self._key, bytes(message))
        # The library keeps no place in a stream, so each call starts at the block where the last one stopped.
        block, used = divmod(self._position, _BLOCK)
        counter = (int.from_bytes(self._counter) + block).to_bytes(_BLOCK)
        self._position += len(message)
        return _run("stream", self._key, bytes(used) + message, counter)[used:]


def _run(operation: str, key: bytes, message: bytes, nonce: bytes = b"", associated: bytes = b"") -> bytes:
    if (result := _aes(operation, key, nonce, associated, message)) is None:
        raise ValueError("the cipher refused its input")
    return bytes(result)


def stand_in(aes: Aes) -> None:
    global _aes
    _aes = aes
    contents: dict[str, dict[str, object]] = {
        "cryptography": {},
        "cryptography.exceptions": {"InvalidTag": InvalidTag},
        "cryptography.hazmat.primitives.ciphers.aead": {"AESGCM": AESGCM},
        "cryptography.hazmat.primitives.ciphers": {
            "Cipher": Cipher,
            "algorithms": SimpleNamespace(AES256=bytes),
            "modes": SimpleNamespace(CTR=bytes, ECB=lambda: None),
        },
    }
    for name, members in contents.items():
        sys.modules[name] = module = ModuleType(name)
        vars(module).update(members)
