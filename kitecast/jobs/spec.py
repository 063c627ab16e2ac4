"""What a user may ask of a job. A field that is left out comes from the recipe, or else follows from the data."""

from datetime import date
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from kitecast.features.layout import Scaling
from kitecast.inference.contract import Kind
from kitecast.search.ranges import Choice, Params, Range, Value
from kitecast.series.gate import Gate
from kitecast.types import Record

MOST_STEPS = 2000

Share = Annotated[float, Field(ge=0, lt=1)]
Level = Annotated[float, Field(gt=0, lt=1)]
Steps = Annotated[int, Field(ge=1)] | str


class SearchSpec(Record):
    algorithm: str = "pso"
    """See GET /recipes."""
    population: int | None = Field(None, ge=1, le=100)
    iterations: int | None = Field(None, ge=1, le=200)
    """Generations, the first included. With `population`, all are run and the job is reproducible."""
    ranges: dict[str, Range | Choice | Value] = Field({})
    """By hyperparameter: another range, other choices, or one fixed value. `lstm.hidden` names one architecture's."""
    start: dict[str, Params] = Field({})
    """By architecture, the hyperparameters to try first and to search around, such as an earlier search's best."""
    only_listed: bool = False
    """Keep the hyperparameters that `ranges` does not list at their defaults."""
    folds: int | None = Field(None, ge=1, le=10)
    """Successive validation spans, each with a fit of its own. A short history gets more."""
    metric: Literal["mae", "rmse"] = "mae"
    prune: bool = True
    """Stop a trial that trails those of earlier generations, and do not train a near copy of an earlier one."""
    subset_generations: int = Field(0, ge=0)
    """This many early generations train on the most recent `subset_share` of the windows."""
    subset_share: float = Field(0.5, gt=0, le=1)
    two_stage: bool = False
    """Search the structure first, then how to train it."""
    size_penalty: float = Field(0, ge=0, le=1)
    """The share added to a trial's error for each tenfold in its number of weights."""


class TrainingSpec(Record):
    loss: Literal["quantile", "mae", "mse", "peak_weighted"] = "quantile"
    scaling: Scaling | None = None
    schedule: Literal["cosine", "plateau", "constant"] = "cosine"
    """`cosine` warms up first."""
    clip: float | None = Field(1, gt=0)
    """The largest gradient norm."""
    patience: int | None = Field(None, ge=1)
    """Stop after this many epochs without a better validation error, and restore the best weights."""
    noise: Share = 0
    """The deviation of noise added to the scaled window."""
    stretch: Share = 0
    """The most by which a window is stretched or squeezed in time."""
    sensor_dropout: float = Field(0.05, ge=0, le=0.5)
    """The share of training windows in which a column is blanked."""
    patch: int | None = Field(None, ge=1)
    """Steps of the window to one token."""

    @property
    def watches_every_epoch(self) -> bool:
        return self.patience is not None or self.schedule == "plateau"


class EnsembleSpec(Record):
    method: Literal["auto", "best", "mean", "inverse_mse", "stacking", "bagging"] = "auto"
    """`mean`, `inverse_mse` and `stacking` combine the best trial of each architecture."""
    bags: int = Field(5, ge=2, le=20)


class Method(Record):
    """How a model is found: what a recipe presets, and what a comparison varies."""

    recipe: str = "auto"
    architectures: tuple[str, ...] | None = Field(None, min_length=1)
    lookback: Steps | None = None
    """Steps, or a duration such as P3D."""
    search: SearchSpec = SearchSpec()
    training: TrainingSpec = TrainingSpec()
    ensemble: EnsembleSpec = EnsembleSpec()
    mc_dropout_passes: int | None = Field(None, ge=10, le=200)
    """Take the intervals' shape from this many passes with dropout."""
    quantize: bool = False
    """Store the networks' weights in 8 bits, if that costs under 1% in error."""


class Candidate(Method):
    name: str = Field(min_length=1, max_length=80)


class Period(Record):
    start: str
    end: str
    """The last step, included. A plain date means all of that day."""


class JobSpec(Method):
    type: Literal["train", "backtest", "compare"] = "train"
    """Only `train` makes a model."""
    kind: Kind = "generic"
    target: str
    horizon: int = Field(default_factory=lambda: 1, ge=1, le=MOST_STEPS)  # So that the schema shows no default.
    """Required, unless there is a `gate`."""
    gap: int = Field(0, ge=0, le=MOST_STEPS)
    """Steps between the last reading and the first forecast step."""
    gate: Gate | None = None
    """In place of `horizon` and `gap`: train and score for all of tomorrow, forecast at this time of day."""
    future_covariates: tuple[str, ...] = Field((), max_length=50)
    """Known ahead, such as a weather forecast."""
    past_covariates: tuple[str, ...] = Field((), max_length=50)
    """Known only up to now. Left out when the target is a station's derived ET0, all its weather."""
    groups: dict[str, tuple[str, ...]] = Field({})
    """Columns that share a source, for gates and for importance. Any other column is a group of its own."""
    holidays: str | None = None
    """A country, or a country and its subdivision: CN, AU-VIC."""
    extra_holidays: tuple[date, ...] = Field((), max_length=5000)
    extra_workdays: tuple[date, ...] = Field((), max_length=5000)
    window: Steps | None = None
    """Use only the latest steps, or a duration such as P1096D, up to the last reading of the target."""
    exclude: tuple[Period, ...] = Field((), max_length=1000)
    """Periods whose target is neither learned nor scored."""
    quantiles: tuple[Level, ...] = Field((0.1, 0.5, 0.9), min_length=1, max_length=99)
    degraded_below: float | None = None
    """For vegetation: the value under which the report counts a month as degraded. Left out, 0.25 for NDVI."""
    holdout: Steps | None = None
    """The last steps, or a duration such as P365D, that the score comes from. No choice is made on them."""
    refits: int = Field(4, ge=1, le=60)
    """For a backtest: into how many spans the holdout is cut, with a new fit before each."""
    candidates: tuple[Candidate, ...] = Field((), max_length=20)
    """For a comparison. Each overrides the job's own fields."""
    time_budget_s: float | None = Field(None, ge=5, le=86_400)
    """For the whole job, queueing apart. 120 unless the search has a population and iterations."""
    seed: int = Field(0, ge=0, lt=2**32)

    @model_validator(mode="after")
    def _has_reach(self) -> Self:
        if self.gate is None and "horizon" not in self.model_fields_set:
            raise ValueError("horizon is required, unless there is a gate")
        return self
