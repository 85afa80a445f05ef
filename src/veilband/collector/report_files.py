"""Noisy reports as Parquet. A file carries its studies' plans, so it alone gives the estimates."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from veilband.errors import ReportError, VeilbandError
from veilband.privacy.entropy import Bytes
from veilband.privacy.plan import Plan
from veilband.privacy.reports import decode
from veilband.stats.tally import Tally

_VERSION = 2
_VERSION_KEY = b"veilband.version"
_PLAN_KEY = b"veilband.plan."
_SCHEMA = pa.schema(
    [
        ("study", pa.dictionary(pa.int32(), pa.string())),
        ("round", pa.int32()),
        ("stratum", pa.int32()),
        ("level", pa.int32()),
        ("question", pa.int32()),
        ("report", pa.binary()),
    ]
)


class Block(NamedTuple):
    """Encoded reports of one round: a row group of a file."""

    plan: Plan
    round: int
    encoded: Bytes
    strata: Bytes


def write_blocks(path: Path, plans: Sequence[Plan], blocks: Iterable[Block]) -> int:
    """Write a file, and say how many reports it holds."""
    metadata = {_VERSION_KEY: b"%d" % _VERSION} | {
        _PLAN_KEY + plan.study.name.encode(): plan.to_json() for plan in plans
    }
    schema, count = _SCHEMA.with_metadata(metadata), 0
    with (
        path.open("wb") as file,
        pq.ParquetWriter(file, schema, compression="zstd", write_page_checksum=True) as writer,
    ):
        for block in blocks:
            if rows := len(block.encoded):
                writer.write_table(pa.table(_columns(block), schema=schema), row_group_size=rows)
                count += rows
    return count


def _columns(block: Block) -> list[pa.Array]:
    rows, length = block.encoded.shape
    questions = block.encoded[:, :2].copy().view("<u2")[:, 0].astype(np.int32)
    levels = np.array([question.level for question in block.plan.questions], np.int32)
    reports = pa.Array.from_buffers(pa.binary(length), rows, [None, pa.py_buffer(block.encoded)])
    return [
        pa.DictionaryArray.from_arrays(np.zeros(rows, np.int32), [block.plan.study.name]),
        pa.array(np.full(rows, block.round, np.int32)),
        pa.array(block.strata.astype(np.int32)),
        pa.array(levels[questions]),
        pa.array(questions),
        reports.cast(pa.binary()),
    ]


def _cells(column: pa.ChunkedArray, kind: pa.DataType, shape: tuple[int, ...]) -> Bytes:
    # Arrow's own conversion would load pandas.
    return np.ndarray(shape, np.uint8, column.combine_chunks().cast(kind).buffers()[1])


class ReportFile:
    """An export or an archive, read a block at a time."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path)
        self._footer: pq.FileMetaData | None = None
        with self._opened() as file:
            self._footer = file.metadata
            metadata, self.blocks = file.schema_arrow.metadata or {}, file.num_row_groups
            if (version := int(metadata[_VERSION_KEY])) > _VERSION:
                raise VeilbandError(f"{path} has format version {version}. Upgrade Veilband to read it.")
        self._columns = ["study", "round", "report"] + ["stratum"] * (version > 1)
        plans = [Plan.from_json(plan) for key, plan in metadata.items() if key.startswith(_PLAN_KEY)]
        self.plans = {plan.study.name: plan for plan in plans}

    def __iter__(self) -> Iterator[Block]:
        return map(self.block, range(self.blocks))

    def block(self, number: int) -> Block:
        with self._opened() as file:
            table = file.read_row_group(number, self._columns, use_threads=False)
            (name,), (round_number,) = (table[key].unique().to_pylist() for key in ("study", "round"))
            plan = self.plans[name]
            length = plan.report_length
            encoded = _cells(table["report"], pa.binary(length), (len(table), length))
            if "stratum" not in self._columns:
                return Block(plan, round_number, encoded, np.zeros(len(table), np.uint8))
            return Block(plan, round_number, encoded, _cells(table["stratum"], pa.uint8(), (len(table),)))

    def tallies(self) -> dict[tuple[str, int], Tally]:
        """The tally of each study and round, with its strata."""
        found: dict[tuple[str, int], Tally] = {}
        for plan, number, encoded, strata in self:
            key, reports = (plan.study.name, number), replace(decode(plan, encoded), strata=strata)
            found[key] = found.get(key, Tally(plan)) + Tally.of(reports)
        return found

    @contextmanager
    def _opened(self) -> Iterator[pq.ParquetFile]:
        try:
            with self.path.open("rb") as file:
                yield pq.ParquetFile(file, metadata=self._footer, page_checksum_verification=True)
        except (FileNotFoundError, PermissionError) as error:
            raise ReportError(f"{self.path}: {error.strerror}. Check the path.") from None
        except (OSError, ValueError, KeyError, pa.ArrowException):
            raise ReportError(
                f"{self.path} is damaged, or is not as the collector wrote it. Use another copy."
            ) from None
