"""A table as category codes, and its weights as levels."""

from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache, partial
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from veilband.errors import DataError
from veilband.progress import Progress, unwatched
from veilband.sources.tables.batch import Batch, Wanted
from veilband.sources.tables.coder import Coder, Codes, bands
from veilband.sources.tables.columns import column_values, is_from
from veilband.sources.tables.reader import read_batches
from veilband.study import Attribute, Study
from veilband.text import quoted

# Few enough rows to stay in cache through several passes, and enough to hide the cost of a library's call.
BLOCK_ROWS = 2**16


def table_codes(study: Study, table: object) -> list[Codes]:
    """An array for each of `Study.codes`, and then one for each public group."""
    return _joined(list(iter_codes(study, table)))


def iter_codes(study: Study, table: object, progress: Progress = unwatched) -> Iterator[list[Codes]]:
    """`table_codes` in one batch or more. Files stream, and `progress` gets (done, total)."""
    count, groups = len(study.attributes), len(study.groups)
    for columns in _batches((*study.attributes, *study.groups), table, progress):
        yield columns[:count] + columns[count + groups :] + columns[count : count + groups]


def split_strata(study: Study, columns: Sequence[Codes]) -> tuple[Sequence[Codes], Codes | None]:
    """Some rows of `table_codes` as the randomiser's codes, and as strata if the study has groups."""
    width = len(study.code_bounds)
    return columns[:width], _strata(study, columns[width:]) if study.groups else None


def table_strata(study: Study, table: object) -> Codes:
    """Each row's stratum, from a table that needs only the columns of the groups."""
    return _strata(study, _joined(list(_batches(study.groups, table))))


def _strata(study: Study, columns: Sequence[Codes]) -> Codes:
    strata = columns[0]
    for group, codes in zip(study.groups[1:], columns[1:], strict=True):
        strata = strata * group.size + codes
    return strata


def _joined(batches: list[list[Codes]]) -> list[Codes]:
    return batches[0] if len(batches) == 1 else list(map(np.concatenate, zip(*batches, strict=True)))


def _batches(
    attributes: Sequence[Attribute], table: object, progress: Progress = unwatched
) -> Iterator[list[Codes]]:
    """Each attribute's category codes, in the narrowest type, and then the scale codes of the means."""
    coders: list[Coder] = []
    before = 0
    for batch in read_batches(table, Wanted([attribute.column for attribute in attributes])):
        coders = coders or [Coder(attribute, batch.decimal_mark) for attribute in attributes]
        found = [_column_codes(coder, batch, before) for coder in coders]
        yield [codes for codes, *_ in found] + [scale for _, *scales in found for scale in scales]
        before += len(batch)
        progress(batch.done, batch.total)


def _column_codes(coder: Coder, batch: Batch, before: int) -> list[Codes]:
    attribute = coder.attribute
    column = batch.columns[attribute.column]
    whole: list[Codes] = [np.empty(len(column), np.min_scalar_type(attribute.size - 1))]
    whole += [np.empty(len(column), np.uint32)] if attribute.mean_range else []
    for start in range(0, len(column), BLOCK_ROWS):
        found = coder(column[start : start + BLOCK_ROWS])
        if found[0].max() >= attribute.size:
            at = start + int(np.argmax(found[0] >= attribute.size))
            line = f"line {batch.lines[at]}" if batch.lines else f"index {before + at}"
            place = f"{batch.source}, row {before + at + 1} ({line}), column {quoted(attribute.column)}"
            _refuse(
                place, partial(attribute.code, spelling=coder.spelling), *column_values(column[at : at + 1])
            )
        for codes, block in zip(whole, found, strict=True):
            codes[start : start + BLOCK_ROWS] = block
    return whole


def weight_levels(study: Study, weights: Any, rows: int) -> NDArray[np.uint8]:
    """The level of each row, from one weight or from one a row."""
    if isinstance(weights, str) or not hasattr(weights, "__len__") or getattr(weights, "ndim", 1) == 0:
        return np.full(rows, study.level_for(weights), np.uint8)
    values = _weight_array(weights, rows)
    edges = _printed_edges(study.weight_edges, values.dtype)

    @lru_cache(2**12)
    def text_level(weight: str) -> int:
        try:
            return study.level_for(weight)
        except DataError:
            return len(study.levels)

    levels = np.empty(rows, np.uint8)
    for start in range(0, rows, BLOCK_ROWS):
        block, found = values[start : start + BLOCK_ROWS], levels[start : start + BLOCK_ROWS]
        if values.dtype.kind in "iuf":
            # Below the first edge, and for NaN, this wraps round to a level that is too high.
            found[:] = bands(edges, block) - 1
        else:
            found[:] = list(map(text_level, map(str, block.tolist())))
        if found.max() >= len(study.levels):
            row = start + int(np.argmax(found >= len(study.levels)))
            _refuse(f"The weights, row {row + 1} (index {row})", study.level_for, values[row])
    return levels


def _weight_array(weights: Any, rows: int) -> NDArray[Any]:
    if len(weights) != rows:
        raise DataError(
            f"There are {len(weights):,} weights for {rows:,} rows. Give one weight, or one a row."
        )
    try:
        values = np.asarray(weights.tolist() if is_from(weights, "numpy.ma", "MaskedArray") else weights)
    except ValueError:
        values = np.empty(())
    if values.ndim != 1:
        raise DataError("The weights must be a list or a flat array. Give one weight, or one a row.")
    return values


def _printed_edges(edges: tuple[float, ...], dtype: np.dtype[Any]) -> list[float]:
    """A weight counts as it prints, so that a float32 0.35, which is a little less, keeps its level."""
    narrow = [dtype.type(edge) for edge in edges] if dtype.kind == "f" else edges
    return [
        float(near if float(str(near)) >= edge else np.nextafter(near, dtype.type(2)))
        for near, edge in zip(narrow, edges, strict=True)
    ]


def _refuse(place: str, rule: Callable[[Any], int], value: object) -> NoReturn:
    """Raise the error that the rule for one value gives, with its place."""
    try:
        rule(value)
    except DataError as error:
        raise DataError(f"{place}: {error}") from None
    raise DataError(f"{place}: {quoted(value)} does not fit the study. Correct it.")
