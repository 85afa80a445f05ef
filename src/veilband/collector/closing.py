"""When a round has closed, so that no ticket can reach it any more."""

from bisect import bisect_right
from datetime import UTC, datetime, timedelta

from veilband.protocol.messages import StudyStanding
from veilband.study import Study

# A closing day ends 36 hours after it began in UTC, in the last time zone. Then an upload may be under way.
_LAST_UPLOAD = timedelta(hours=36, minutes=1)


def count_closed(study: Study, standing: StudyStanding, now: float) -> int:
    """How many rounds have closed, which they do in order. Of the two services' clocks, the slower counts."""
    if standing.closed:
        return study.round_count
    if (rounds := study.rounds) is None:
        return 0
    last_issue = datetime.fromtimestamp(min(now, standing.now) - standing.key_lifetime, UTC)
    return bisect_right(range(rounds.count), (last_issue - _LAST_UPLOAD).date(), key=rounds.closing_day)
