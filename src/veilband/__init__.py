"""Veilband: how a population is spread over categories, while no server sees anyone's true values."""

from importlib import import_module
from typing import TYPE_CHECKING

from veilband.errors import VeilbandError as VeilbandError

if TYPE_CHECKING:
    from veilband.analyst.analyst import Analyst as Analyst
    from veilband.device.device import Device as Device
    from veilband.device.device import Outcome as Outcome
    from veilband.library import estimate as estimate
    from veilband.library import randomize as randomize
    from veilband.library import tally as tally
    from veilband.privacy.reports import Reports as Reports
    from veilband.results.result import Result as Result
    from veilband.stats.figures import Figure as Figure
    from veilband.stats.tally import Tally as Tally
    from veilband.study import Study as Study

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
    __all__ = ["VeilbandError", *_MODULES]

    def __getattr__(name):
        if name not in _MODULES:
            raise AttributeError(f"module 'veilband' has no attribute {name!r}")
        return getattr(import_module(f"veilband.{_MODULES[name]}"), name)

    def __dir__():
        return __all__
