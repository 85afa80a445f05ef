"""The study that a command tries, and what its estimates and plans assume."""

import click

import veilband as vb
from veilband.cli.output import PATH
from veilband.errors import VeilbandError
from veilband.mechanisms import MECHANISMS
from veilband.text import quoted

MECHANISM = click.Choice(list(MECHANISMS), case_sensitive=False)

study_argument = click.argument(
    "study", type=PATH, callback=lambda context, option, path: vb.Study.load(path)
)
mix_option = click.option(
    "--mix",
    metavar="MIX",
    help="How people spread over the levels: a number for each, strictest first (1,1,2,4), "
    "or weights with their numbers (1/2=30,1=70). [default: evenly]",
)
confidence_option = click.option(
    "--confidence", type=float, default=0.95, show_default=True, help="The intervals' confidence."
)
independent_option = click.option(
    "--assume-independent",
    is_flag=True,
    help="Narrower intervals, which are wrong if the choice of level depends on the values.",
)


def parse_mix(study: "vb.Study", text: str | None) -> list[float] | None:
    """A number for each level, from the text of `--mix`."""
    if text is None:
        return None
    entries = [entry.strip().removesuffix("%").rpartition("=") for entry in text.split(",")]
    try:
        if not any(sign for _, sign, _ in entries):
            return [float(amount) for _, _, amount in entries]
        amounts = [0.0] * len(study.levels)
        for weight, _, amount in entries:
            amounts[study.level_for(weight)] += float(amount)
    except ValueError:
        raise VeilbandError(
            f"The mix {quoted(text)} cannot be read. Give a number for each level, such as 1,1,2,4, "
            "or weights with their numbers, such as 1/2=30,1=70."
        ) from None
    return amounts
