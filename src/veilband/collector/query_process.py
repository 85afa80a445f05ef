"""Queries are answered in a process of their own. In a thread, a long one would hold uploads up.

The worker writes each job to that process as a pickle. Back comes either an error, or a length and then that
many bytes of reply. The process ends when its input does, so it never outlives the worker by much.
"""

import asyncio
import logging
import os
import pickle
import signal
import subprocess
import sys
from collections.abc import AsyncIterator
from contextlib import suppress
from functools import cache
from tempfile import SpooledTemporaryFile
from typing import IO, NamedTuple

import msgspec

from veilband.collector.studies import stored_studies
from veilband.errors import VeilbandError
from veilband.protocol import problems
from veilband.protocol.messages import StudyStanding
from veilband.protocol.problems import Refused
from veilband.protocol.queries import Query
from veilband.protocol.sealing import Direction, seal
from veilband.service.database import Database
from veilband.service.logs import log, start_logging
from veilband.service.settings import Folder

MOST_SECONDS = 100

_PIECE_BYTES = 2**18
_HELD_BYTES = 2**20
_TOO_LONG = problems.BAD_QUERY.saying(
    f"The answer took over {MOST_SECONDS} seconds. Name fewer attributes, or ask for fewer periods."
)


class Job(NamedTuple):
    pin: bytes
    query: Query
    standing: StudyStanding
    now: float
    ticket: bytes
    key: bytes


class SealedAnswer(NamedTuple):
    """A sealed answer. A long one waits on disk, so that a slow reader holds no memory."""

    length: int
    file: IO[bytes]

    async def pieces(self) -> AsyncIterator[bytes]:
        with self.file:
            self.file.seek(0)
            while piece := self.file.read(_PIECE_BYTES):
                yield piece
                await asyncio.sleep(0)


class QueryProcess:
    """It starts with the first query, and again after it has died."""

    def __init__(self, folder: Folder) -> None:
        self._folder = folder
        self._process: subprocess.Popen[bytes] | None = None

    def answer(self, job: Job) -> SealedAnswer:
        """This blocks, and takes one job at a time."""
        if self._process is None or self._process.poll() is not None:
            self.close()
            self._process = _start(self._folder)
        process = self._process
        assert process.stdin and process.stdout
        try:
            _send(process.stdin, job)
            outcome = pickle.load(process.stdout)
            if isinstance(outcome, int):
                return _spooled(process.stdout, outcome)
        except (OSError, EOFError, pickle.UnpicklingError) as error:
            self.close()
            if process.returncode == -signal.SIGALRM:
                raise Refused(_TOO_LONG) from None
            log("query failed", logging.ERROR, cause=str(error), status=process.returncode)
            raise Refused(problems.INTERNAL) from None
        raise outcome

    def close(self) -> None:
        if process := self._process:
            with suppress(BrokenPipeError), process:
                process.kill()


def _start(folder: Folder) -> subprocess.Popen[bytes]:
    process = subprocess.Popen(
        [sys.executable, "-P", "-m", __name__],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        env={"OPENBLAS_NUM_THREADS": "1", **os.environ, "PYTHONPATH": os.pathsep.join(sys.path)},
        # Ctrl-C is for the worker, which lets a query finish.
        start_new_session=True,
    )
    assert process.stdin
    pickle.dump(folder, process.stdin)
    return process


def _send(pipe: IO[bytes], message: object, body: bytes = b"") -> None:
    pickle.dump(message, pipe)
    pipe.write(body)
    pipe.flush()


def _spooled(pipe: IO[bytes], length: int) -> SealedAnswer:
    file = SpooledTemporaryFile(_HELD_BYTES)  # noqa: SIM115
    while file.tell() < length:
        if not file.write(pipe.read(min(_PIECE_BYTES, length - file.tell()))):
            raise EOFError("the answer was cut off")
    return SealedAnswer(length, file)


def _serve(jobs: IO[bytes], replies: IO[bytes]) -> None:
    from veilband.collector.answers import answer_query

    folder = pickle.load(jobs)
    start_logging(folder.party, logging.WARNING)
    database = cache(lambda: Database(folder))
    study = cache(lambda pin: stored_studies(database(), pin)[0])

    def sealed_answer(job: Job) -> bytes:
        answer = msgspec.json.encode(
            answer_query(database(), study(job.pin), job.query, job.standing, job.now)
        )
        return msgspec.json.encode(seal(job.ticket, job.key, Direction.ANSWER, answer))

    while True:
        job = pickle.load(jobs)
        # The limits on a query should end it well before this signal ends the process.
        signal.alarm(MOST_SECONDS)
        try:
            body = sealed_answer(job)
            outcome: int | VeilbandError = len(body)
        except VeilbandError as error:
            outcome, body = error, b""
        except Exception:
            logging.getLogger("veilband").exception("unexpected failure")
            outcome, body = Refused(problems.INTERNAL), b""
        signal.alarm(0)
        _send(replies, outcome, body)
        del body


if __name__ == "__main__":
    with suppress(EOFError, BrokenPipeError):
        _serve(sys.stdin.buffer, sys.stdout.buffer)
