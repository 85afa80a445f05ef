"""Veilband: how a population is spread over categories, while no server sees anyone's true values."""

from importlib import import_module
from typing import TYPE_CHECKING

from veilband.errors import VeilbandError

if TYPE_CHECKING:
    from veilband.analyst.analyst import Analyst
    from veilband.device.device import Device, Outcome
    from veilband.library import estimate, randomize, tally
    from veilband.privacy.reports import Reports
    from veilband.results.result import Result
    from veilband.stats.figures import Figure
    from veilband.stats.tally import Tally
    from veilband.study import Study

__all__ = [
    "Analyst",
    "Device",
    "Figure",
    "Outcome",
    "Reports",
    "Result",
    "Study",
    "Tally",
    "VeilbandError",
    "estimate",
    "randomize",
    "tally",
]

# Loaded on first use, so that a command pays only for the parts that it runs.
_MODULES = {
    "Analyst": "analyst.analyst",
    "Device": "device.device",
    "Figure": "stats.figures",
    "Outcome": "device.device",
    "Reports": "privacy.reports",
    "Result": "results.result",
    "Study": "study",
    "Tally": "stats.tally",
    "estimate": "library",
    "randomize": "library",
    "tally": "library",
}

if not TYPE_CHECKING:

    def __getattr__(name):
        if name not in _MODULES:
            raise AttributeError(f"module 'veilband' has no attribute {name!r}")
        return getattr(import_module(f"veilband.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
