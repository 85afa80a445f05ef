"""The errors that a user can cause."""

from collections.abc import Iterator
from contextlib import contextmanager


class VeilbandError(Exception):
    """Base of every error that a user can cause. The message names the cause and what to do next."""


class StudyError(VeilbandError):
    """A study, or its plan, is not valid."""


class DataError(VeilbandError):
    """A value, weight, table or export does not fit."""


class ReportError(VeilbandError):
    """A noisy report does not fit the study's plan."""


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Turn a failed import of an optional library into advice."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise VeilbandError(
            f"This needs the package {error.name!r}, which comes with the extra '{extra}' (and with 'all'). "
            f"In Veilband's folder, run: pip install '.[{extra}]'"
        ) from None


@contextmanager
def explaining(subject: object, advice: str, kind: type[VeilbandError] = VeilbandError) -> Iterator[None]:
    """Turn the system's failure into its subject, such as a path, its cause, and advice."""
    try:
        yield
    except OSError as error:
        raise kind(f"{subject}: {error.strerror or error}. {advice}") from None
