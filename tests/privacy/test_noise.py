"""The noise itself. Each statistical test here has a false-alarm rate of 1e-9, and a broken twin."""

import copy
import multiprocessing
import os
import pickle
import random
from itertools import combinations

import numpy as np
import pytest
from scipy import stats

import veilband as vb
from tests.helpers import make_study
from veilband.privacy.bits import column_counts
from veilband.privacy.entropy import Noise
from veilband.privacy.sets import BitMasks, MemberLists

FALSE_ALARM = 1e-9


def looks_uniform(values, kinds):
    counts = np.unique(values, return_counts=True)[1]
    return len(counts) == kinds and stats.chisquare(counts).pvalue > FALSE_ALARM


class EveryWordOnce(Noise):
    """Each 16-bit word in turn. Anything drawn after that is zero."""

    def __init__(self):
        self.first = True

    def words(self, count, width):
        words = np.zeros(count, np.uint16)
        if self.first:
            words[: 2**16], self.first = np.arange(2**16), False
        return words


@pytest.mark.parametrize("bound", [2, 3, 7, 1000, 4095, 4096, 8191])
def test_each_result_owns_the_same_number_of_words(bound):
    counts = np.bincount(EveryWordOnce().below(2**16, bound))
    assert counts[1:].tolist() == [2**16 // bound] * (bound - 1)
    assert counts[0] == 2**16 // bound + 2**16 % bound, "the words left over are drawn again"


def test_draws_have_no_modulo_bias():
    assert looks_uniform(Noise.fresh().below(2_000_000, 7000), 7000)
    assert looks_uniform(Noise.fresh().below(100_000, 3 << 29) >> 29, 3)
    assert looks_uniform([Noise.fresh().below(1, 3 << 29)[0] >> 29 for _ in range(3000)], 3)
    assert not looks_uniform(Noise.fresh().words(2_000_000, 2) % 7000, 7000)
    assert not looks_uniform(Noise.fresh().words(100_000, 4) % (3 << 29) >> 29, 3)


def test_coins_land_as_often_as_their_threshold_says():
    def fits(threshold):
        heads = int(Noise.fresh().coins(100_000, threshold).sum())
        return stats.binomtest(heads, 100_000, 0.25).pvalue > FALSE_ALARM

    assert fits(2**30)
    assert not fits(int(2**30 * 1.3))


class FavoursLowCells(Noise):
    def below(self, count, bound):
        return np.minimum(*Noise.fresh().below(2 * count, bound).reshape(2, -1))


@pytest.mark.parametrize("spelling", [MemberLists, BitMasks])
@pytest.mark.parametrize(("cells", "size", "anchor"), [(9, 4, 0), (9, 7, 5), (12, 6, 3), (70, 3, 66)])
def test_sets_are_uniform_around_their_anchor(spelling, cells, size, anchor):
    sets, anchors = spelling(cells, size), np.full(60_000, anchor, np.uint16)
    kinds = len(list(combinations(range(cells - 1), size - 1)))
    drawn = sets.around(anchors, Noise.fresh())
    assert sets.valid(drawn).all()
    assert sets.count(drawn)[anchor] == len(anchors)
    assert looks_uniform(drawn.view(f"V{sets.width}"), kinds)
    broken = sets.around(anchors, FavoursLowCells(os.urandom(32)))
    assert not looks_uniform(broken.view(f"V{sets.width}"), kinds)


@pytest.mark.parametrize(("cells", "size"), [(34, 33), (256, 69), (1023, 40), (4096, 2048), (4096, 4095)])
def test_large_masks_hold_their_anchor_and_the_right_number(cells, size):
    masks, anchors = BitMasks(cells, size), Noise.fresh().below(50, cells)
    bits = np.unpackbits(masks.around(anchors, Noise.fresh()), axis=1, bitorder="little")
    assert (bits[:, :cells].sum(axis=1) == size).all()
    assert not bits[:, cells:].any()
    assert bits[np.arange(50), anchors].all()


@pytest.mark.parametrize("shape", [(0, 3), (1, 1), (254, 2), (255, 2), (70_000, 1), (600, 512)])
def test_column_counts_do_not_overflow(shape):
    for rows in (np.full(shape, 255, np.uint8), np.random.default_rng(0).integers(0, 256, shape, np.uint8)):
        expected = np.unpackbits(rows, axis=1, bitorder="little").sum(axis=0)[:-1]
        assert column_counts(rows, 8 * shape[1] - 1).tolist() == expected.tolist()


def some_reports(_=None):
    random.seed(0)
    np.random.seed(0)
    return b"".join(vb.randomize(make_study(), {"a0": [0] * 200, "a1": [0] * 200}))


def test_seeding_the_mersenne_twister_does_not_repeat_the_noise():
    assert some_reports() != some_reports()


@pytest.mark.skipif(not hasattr(os, "fork"), reason="this system cannot fork")
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_forks_do_not_share_noise():
    before = some_reports()
    with multiprocessing.get_context("fork").Pool(2, maxtasksperchild=1) as pool:
        assert len({before, *pool.map(some_reports, range(4), chunksize=1), some_reports()}) == 6


@pytest.mark.parametrize("duplicate", [pickle.dumps, copy.copy, copy.deepcopy])
def test_a_stream_cannot_be_copied(duplicate):
    with pytest.raises(TypeError):
        duplicate(Noise.fresh())


@pytest.mark.parametrize(("cells", "count"), [(5, 10), (5, 9000), (40, 9000)])
def test_lists_are_counted_alike_at_any_size(cells, count):
    members = np.random.default_rng(0).integers(0, cells - 1, (count, 2)).astype("<u2")
    expected = [(members == cell).sum() for cell in range(cells)]
    assert MemberLists(cells, 2).count(members.view(np.uint8)).tolist() == expected
