"""When a job has the pre-trained member, and how much history that member reads."""

from kitecast.domains.kinds import KINDS
from kitecast.errors import InputError
from kitecast.jobs.planning.split import steps_in
from kitecast.jobs.spec import JobSpec, Method
from kitecast.models.pretrained import limits
from kitecast.series.grid import DAY_S, Step

SHORTEST_HISTORY_DAYS = 3


def min_history(step: Step) -> int:
    """Return the fewest steps from which the pre-trained member forecasts."""
    return SHORTEST_HISTORY_DAYS * DAY_S // step.seconds


def pretrained_lookback(method: Method, step: Step) -> int:
    most = limits.context_steps(step.seconds)
    return most if method.lookback is None else min(steps_in(method.lookback, step), most)


def is_default(spec: JobSpec, method: Method, step: Step) -> bool:
    """Return whether a job that names no architectures gets it. It was trained on demand and generation alone."""
    return KINDS[spec.kind].human_activity and _obstacle(spec, method, step) is None


def require_pretrained(spec: JobSpec, method: Method, step: Step) -> None:
    if obstacle := _obstacle(spec, method, step):
        raise InputError("pretrained_unsuited", f"The architecture 'pretrained' {obstacle}, or choose another.")


def _obstacle(spec: JobSpec, method: Method, step: Step) -> str | None:
    if not limits.supports(step.seconds, 1):
        return f"takes a step from 5 minutes to a day that divides a day, not {step}. Resample the data"
    if not limits.supports(step.seconds, span := spec.gap + spec.horizon):
        return (
            f"forecasts at most {limits.LONGEST_SPAN_DAYS} days ahead, or {limits.LONGEST_DAILY_SPAN_DAYS} for daily "
            f"data, not {span} steps of {step}. Shorten `horizon`"
        )
    if (lookback := pretrained_lookback(method, step)) < min_history(step):
        return f"reads at least {min_history(step)} steps, but `lookback` is {lookback}. Lengthen it"
    return None
