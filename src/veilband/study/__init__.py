"""Studies: attributes, levels, rounds and their limits. Nothing here imports NumPy."""

from veilband.study.about import About
from veilband.study.attribute import MISSING, Attribute
from veilband.study.rounds import Rounds
from veilband.study.study import Study

__all__ = ["MISSING", "About", "Attribute", "Rounds", "Study"]
