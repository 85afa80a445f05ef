"""What a study says of itself before anyone consents."""

from dataclasses import dataclass


@dataclass(frozen=True)
class About:
    """Plain text. What the study leaves out is empty."""

    title: str = ""
    purpose: str = ""
    investigator: str = ""
    contact: str = ""
    retention: str = ""
