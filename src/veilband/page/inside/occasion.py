"""What an action has to work with."""

from collections.abc import Mapping
from dataclasses import dataclass

from veilband.device.ledger import Ledger
from veilband.protocol.invitation import Invitation


@dataclass(frozen=True, repr=False)
class Occasion:
    """One press of a button."""

    ledger: Ledger
    invitation: Invitation
    page_url: str
    """Without the link's secret."""
    fields: Mapping[str, str]
