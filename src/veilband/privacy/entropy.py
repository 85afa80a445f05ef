"""Unpredictable bits, and exact coins and draws made of them."""

from __future__ import annotations

import os
from typing import NoReturn

import numpy as np
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from numpy.typing import NDArray

from veilband.privacy.odds import COIN_SIDES

Bytes = NDArray[np.uint8]
Numbers = NDArray[np.unsignedinteger]

_SPARE_DRAWS = 16


class Noise:
    """An AES-256-CTR key stream. Every real report takes one from `fresh`; only simulations choose a key."""

    def __init__(self, key: bytes) -> None:
        self._stream = Cipher(algorithms.AES256(key), modes.CTR(bytes(16))).encryptor()

    @classmethod
    def fresh(cls) -> Noise:
        return cls(os.urandom(32))

    def __reduce__(self) -> NoReturn:
        raise TypeError("a copy of a noise stream would repeat its noise")

    def words(self, count: int, width: int) -> Numbers:
        """Uniform unsigned integers of `width` bytes each."""
        return np.frombuffer(self._stream.update(bytes(count * width)), f"<u{width}")

    def coins(self, count: int, threshold: int) -> NDArray[np.bool_]:
        """Coins that are true with probability exactly `threshold / COIN_SIDES`."""
        assert 0 <= threshold < COIN_SIDES
        return self.words(count, 4) < threshold

    def below(self, count: int, bound: int) -> Numbers:
        """Integers that are exactly uniform from 0 to `bound - 1`, for a bound from 2 to 2**31."""
        width = 2 if bound <= 1 << 13 else 4
        # Each result owns the same number of words. The words left over give too much, and are drawn again.
        draws: Numbers = self.words(count + _SPARE_DRAWS, width) // (256**width // bound)
        draws, spares = draws[:count], draws[count:]
        if bound & (bound - 1) and len(spoiled := (draws >= bound).nonzero()[0]):
            spares = spares[spares < bound][: len(spoiled)]
            draws[spoiled] = spares if len(spares) == len(spoiled) else self.below(len(spoiled), bound)
        return draws
