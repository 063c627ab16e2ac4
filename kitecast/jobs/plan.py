"""A job's request made definite, before any work is queued. Whatever cannot work is refused here."""

import math

from kitecast.errors import InputError
from kitecast.features.calendar import Calendar, public_holidays
from kitecast.features.layout import Layout
from kitecast.jobs.day_ahead import with_gate
from kitecast.jobs.defaults import experience, fold_count, make_layout
from kitecast.jobs.feasibility import require_early_values, require_finite_quantiles, require_time, require_windows
from kitecast.jobs.methods import methods_of, populations_of, ranges_of
from kitecast.jobs.rows import usable_rows
from kitecast.jobs.spec import JobSpec, Method
from kitecast.jobs.split import Split, make_split
from kitecast.jobs.station import with_weather
from kitecast.live.misses import Misses
from kitecast.search.ranges import Ranges
from kitecast.series.panel import Panel
from kitecast.types import Record

USUAL_BUDGET_S = 120
EXAMPLES_SHARE = 0.3
"""The most of a budget that may go on making examples."""
MOST_TRIALS = 10_000


class Setup(Record):
    """One way to find a model. A comparison has several."""

    name: str
    method: Method
    layout: Layout
    ranges: dict[str, Ranges]
    """By architecture."""
    populations: dict[str, int]
    """Each architecture is searched by a swarm of its own, of this size."""
    experience: float
    """Roughly how many independent forecasts the history holds."""

    @property
    def fewest_trials(self) -> int:
        """A search with no `iterations` has at least one."""
        return sum(self.populations.values()) * (self.method.search.iterations or 1)

    @property
    def weighs_apart(self) -> bool:
        """Whether early stopping gets the first half of each validation span, and the ensemble the second."""
        return self.method.training.patience is not None and self.method.ensemble.method not in ("best", "bagging")


class Plan(Record):
    spec: JobSpec
    setups: tuple[Setup, ...]
    split: Split
    calendar: Calendar
    time_budget_s: float | None
    misses: Misses | None = None
    """Of earlier versions in live use."""

    @property
    def quantiles(self) -> tuple[float, ...]:
        return tuple(sorted(set(self.spec.quantiles)))

    @property
    def levels(self) -> tuple[float, ...]:
        """What members forecast: the job's quantiles, the median, and each one's mirror image for calibration."""
        mirrors = {round(1 - level, 12) for level in self.quantiles}
        levels = sorted({round(level, 12) for level in self.quantiles} | mirrors | {0.5})
        return tuple(levels) if len(levels) > 1 else (0.1, 0.5, 0.9)

    @property
    def cutoffs(self) -> list[int]:
        """Where members are refitted: on all the data for the model itself, and before each span of the holdout."""
        final = [self.split.holdout[-1].stop] if self.spec.type == "train" else []
        return final + [span.start for span in self.split.holdout]

    @property
    def lesson_s(self) -> float:
        """The most that making the examples for one fold or cutoff may take."""
        lessons = len(self.setups) * (len(self.split.folds) + len(self.cutoffs))
        return EXAMPLES_SHARE * (self.time_budget_s or math.inf) / lessons

    @property
    def chosen(self) -> list[int]:
        """The position of each of the job's quantiles in `levels`."""
        return [self.levels.index(round(level, 12)) for level in self.quantiles]


def make_plan(spec: JobSpec, panel: Panel) -> Plan:
    # The service's request has more fields than the library's.
    spec = JobSpec.model_validate(spec.model_dump(include=set(JobSpec.model_fields), exclude_unset=True))
    spec = with_gate(with_weather(spec, panel), panel)
    panel = usable_rows(spec, panel)
    if spec.holidays is not None:
        public_holidays(spec.holidays, range(0))
    require_finite_quantiles(spec.quantiles)
    methods, known = methods_of(spec), experience(panel)
    split = make_split(spec, panel, max(method.search.folds or fold_count(known) for method in methods.values()))
    training = panel.until(split.folds[0].start)
    require_early_values(training)
    setups = tuple(_setup(name, method, make_layout(spec, method, training), known) for name, method in methods.items())
    counted = all(method.search.population and method.search.iterations for method in methods.values())
    if (trials := sum(setup.fewest_trials for setup in setups)) > MOST_TRIALS:
        raise InputError("too_many_trials", f"The job asks for {trials} trials. The limit is {MOST_TRIALS}.")
    budget_s = spec.time_budget_s or (None if counted else USUAL_BUDGET_S)
    require_time(budget_s, len(setups) * len(split.holdout))
    for layout in {setup.layout.lookback: setup.layout for setup in setups}.values():
        require_windows(layout, panel, split)
    return Plan(
        spec=spec,
        setups=setups,
        split=split,
        calendar=Calendar(
            holidays=spec.holidays, extra_holidays=spec.extra_holidays, extra_workdays=spec.extra_workdays
        ),
        time_budget_s=budget_s,
    )


def _setup(name: str, method: Method, layout: Layout, experience: float) -> Setup:
    ranges = {one: ranges_of(one, method, layout, experience) for one in method.architectures or ()}
    populations = populations_of(ranges, method.search.population)
    return Setup(name=name, method=method, layout=layout, ranges=ranges, populations=populations, experience=experience)
