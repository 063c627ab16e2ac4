"""A job's request made definite, before any work is queued. Whatever cannot work is refused here."""

import math
from collections.abc import Collection

from kitecast.errors import InputError
from kitecast.features.calendar import Calendar, public_holidays
from kitecast.features.layout import Layout
from kitecast.jobs.day_ahead import with_gate
from kitecast.jobs.defaults import experience, fold_count, make_layout, suited_params
from kitecast.jobs.feasibility import require_early_values, require_time, require_windows
from kitecast.jobs.recipes import RECIPES
from kitecast.jobs.rows import usable_rows
from kitecast.jobs.spec import Candidate, JobSpec, Method
from kitecast.jobs.split import Split, make_split
from kitecast.jobs.station import with_weather
from kitecast.live.misses import Misses
from kitecast.models.registry import ARCHITECTURES
from kitecast.search.ranges import Choice, Range, Ranges, Value
from kitecast.search.registry import OPTIMISERS
from kitecast.search.space import Space, with_overrides
from kitecast.series.panel import Panel
from kitecast.types import Json, Record

USUAL_BUDGET_S = 120
EXAMPLES_SHARE = 0.3
USUAL_POPULATIONS = {"mlp": 4, "linear": 2, "trees": 2, "lstm": 2, "transformer_lstm": 2, "baseline": 1}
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
    methods = {candidate.name: _method(spec, candidate) for candidate in _candidates(spec)}
    known = experience(spec, panel)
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


def _candidates(spec: JobSpec) -> tuple[Candidate, ...]:
    names = [candidate.name for candidate in spec.candidates]
    if (spec.type == "compare") != bool(names) or len(set(names)) < len(names):
        raise InputError(
            "bad_candidates",
            f"`type` is {spec.type!r} and `candidates` names {names}. A job of type 'compare', and no other, takes "
            "candidates, each with a name of its own.",
        )
    return spec.candidates or (Candidate(name=spec.recipe),)


def _method(spec: JobSpec, candidate: Candidate) -> Method:
    common, own = (one.model_dump(include=set(Method.model_fields), exclude_unset=True) for one in (spec, candidate))
    asked = _merged(common, own)
    recipe = _known("recipe", asked.get("recipe", "auto"), RECIPES)
    preset = RECIPES[recipe].preset
    method = Method.model_validate(_merged(preset, asked))
    _known("algorithm", method.search.algorithm, OPTIMISERS)
    for name in method.search.start:
        _known("architecture", name, ARCHITECTURES)
    usual = tuple(USUAL_POPULATIONS)[: method.search.population]
    architectures = tuple(
        dict.fromkeys(_known("architecture", name, ARCHITECTURES) for name in method.architectures or usual)
    )
    # A recipe's range for an architecture that the job replaced is simply unused. The job's own must be meant.
    names = {key for name in architectures for part in ARCHITECTURES[name].ranges for key in (part, f"{name}.{part}")}
    for name in asked.get("search", {}).get("ranges", {}):
        if name not in names:
            _known("hyperparameter", name, sorted(key for key in names if "." not in key))
    return method.model_copy(update={"architectures": architectures})


def _setup(name: str, method: Method, layout: Layout, experience: float) -> Setup:
    ranges = {one: _ranges(one, method, layout, experience) for one in method.architectures or ()}
    searched = [one for one in ranges if Space(ranges[one]).free] or list(ranges)
    if (population := method.search.population) is None:
        populations = {
            one: USUAL_POPULATIONS.get(one, 3) if len(searched) > 2 else 8 // len(searched) for one in searched
        }
    else:
        left = population - (len(ranges) - len(searched))
        populations = {one: max(len(range(turn, left, len(searched))), 1) for turn, one in enumerate(searched)}
    populations = dict.fromkeys(ranges, 1) | populations
    return Setup(name=name, method=method, layout=layout, ranges=ranges, populations=populations, experience=experience)


def _ranges(architecture: str, method: Method, layout: Layout, experience: float) -> Ranges:
    declared = dict(ARCHITECTURES[architecture].ranges)
    for name, value in suited_params(architecture, layout, experience).items():
        if isinstance(usual := declared.get(name), Range):
            declared[name] = _starting_at(name, usual, value)
    given = method.search.ranges
    wanted = {name: given[key] for name in declared for key in (name, f"{architecture}.{name}") if key in given}
    ranges = with_overrides(declared, wanted)
    for name, value in method.search.start.get(architecture, {}).items():
        ranges[name] = _starting_at(name, ranges[_known("hyperparameter", name, ranges)], value)
    space = Space(ranges)
    if method.search.only_listed:
        space = space.fixing({name: value for name, value in space.defaults.items() if name not in wanted})
    space.defaults  # noqa: B018 - refuses ranges that hold no valid trial
    return space.ranges


def _starting_at(name: str, allowed: Range | Choice, value: Value) -> Range | Choice:
    """The same values are allowed, with the default as near to `value` as they permit."""
    if isinstance(allowed, Choice):
        return Choice(choices=tuple(sorted(allowed.choices, key=lambda choice: choice != value)))
    if isinstance(value, str | bool):
        raise InputError("bad_range", f"`{name}` starts at a number, not at {value!r}.")
    return allowed.model_copy(update={"default": min(max(float(value), allowed.low), allowed.high)})


def _merged(under: Json, over: Json, depth: int = 3) -> Json:
    """Down to the single entries of `search.ranges`, which are replaced whole."""
    return under | {
        key: _merged(under[key], value, depth - 1)
        if depth > 1 and isinstance(value, dict) and isinstance(under.get(key), dict)
        else value
        for key, value in over.items()
    }


def _known(what: str, name: str, options: Collection[str]) -> str:
    if name not in options:
        raise InputError(f"unknown_{what}", f"There is no {what} {name!r}. Choose from {list(options)}.")
    return name
