"""The series and horizons that the pre-trained network covers. Planning reads this without importing torch."""

from kitecast.series.grid import DAY_S

SHORTEST_STEP_S = 300
CONTEXT_DAYS = 35
LONGEST_SPAN_DAYS = 16
LONGEST_DAILY_SPAN_DAYS = 28


def supports(step_s: int, span: int) -> bool:
    """Return whether the network can forecast `span` steps of `step_s` seconds."""
    if step_s < SHORTEST_STEP_S or DAY_S % step_s:
        return False
    return 0 < span * step_s <= DAY_S * (LONGEST_DAILY_SPAN_DAYS if step_s == DAY_S else LONGEST_SPAN_DAYS)


def context_steps(step_s: int) -> int:
    """Return the most steps of history that the network reads."""
    return CONTEXT_DAYS * DAY_S // step_s
