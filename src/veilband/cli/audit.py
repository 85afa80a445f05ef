"""`veilband audit`."""

import click

import veilband as vb
from veilband.cli.assumptions import study_argument
from veilband.cli.output import example, format_option, note, progress, show
from veilband.errors import VeilbandError


@click.command(epilog=example("veilband audit study.toml --samples 1000000"))
@study_argument
@click.option(
    "--samples",
    type=click.IntRange(1000, 100_000_000),
    default=200_000,
    show_default=True,
    help="Reports to draw for each level and test record. More give a tighter bound.",
)
@format_option
def audit(study: "vb.Study", samples: int, output_format: str) -> None:
    """Check that each level is as private as it claims.

    The exact ε comes from the integer coins in use, in rational arithmetic. The sampled ε is a lower bound
    from the bytes of real reports. If either is above the level's budget, the exit code is 1.
    """
    from veilband.lab.audit import FALSE_ALARM, audit_plan
    from veilband.stats.planner import plan_for

    with progress("Auditing levels") as advance:
        findings = audit_plan(plan_for(study), samples, advance)
    rows = [
        {
            "level": str(finding.level),
            "budget": float(finding.budget),
            "exact_epsilon": finding.exact_epsilon,
            "exact_ratio": str(finding.exact_ratio),
            "sampled_epsilon": finding.sampled_epsilon,
            "malformed": finding.malformed,
            "verdict": "BREACH" if finding.breach else "ok",
        }
        for finding in findings
    ]
    breached = [str(finding.level) for finding in findings if finding.breach]
    document = {"study": study.name, "passed": not breached, "false_alarm": FALSE_ALARM, "levels": rows}
    show(output_format, document, rows, list(rows[0]))
    if breached:
        raise VeilbandError(
            f"Privacy is breached at the levels {', '.join(breached)}. "
            "Do not collect reports with this installation, and report the fault."
        )
    note(f"No breach. The chance of a false alarm was at most {FALSE_ALARM:g}.")
