"""What a worker keeps between the tasks of one job: the data, and the lessons cut from it."""

from collections.abc import Mapping

from kitecast.features.tokens import token_groups
from kitecast.jobs.lineup import Lineup
from kitecast.jobs.orders import Fits
from kitecast.jobs.plan import Plan, Setup
from kitecast.jobs.rows import usable_rows
from kitecast.jobs.tasks import Clock
from kitecast.models.build import build
from kitecast.models.member import Member, Shapes
from kitecast.search.ranges import Params
from kitecast.series.panel import Panel
from kitecast.training.forecaster import Forecaster
from kitecast.training.forecasts import unpack
from kitecast.training.foresight import Foresight
from kitecast.training.lesson import Lesson
from kitecast.types import Floats

Artifacts = Mapping[int, bytes]


class Bench:
    def __init__(self, plan: Plan, panel: Panel, device: str) -> None:
        self.plan, self.device = plan, device
        self.panel = usable_rows(plan.spec, panel)
        self.clock: Clock = lambda: 0
        grid, spec = self.panel.grid, plan.spec
        self._calendar = plan.calendar.values(
            grid, grid.times(self.panel.start, len(self.panel) + spec.gap + spec.horizon)
        )
        self.foresight = Foresight(self.panel, spec.future_covariates, spec.gap + spec.horizon, spec.gate)
        self._lessons: dict[tuple[str, float, int], Lesson] = {}

    def lesson(self, setup: Setup, cutoff: int) -> Lesson:
        """Examples are large, so only the lessons that were used last are kept."""
        sensor_dropout = setup.method.training.sensor_dropout
        key = (setup.layout.model_dump_json(), sensor_dropout, cutoff)
        if self.plan.spec.type == "train" and cutoff in self.plan.cutoffs:  # Its search is over.
            self._lessons = {one: kept for one, kept in self._lessons.items() if kept.cutoff in self.plan.cutoffs}
        known = self._lessons.pop(key, None)
        self._lessons[key] = known or Lesson(
            setup.layout,
            self.panel.values,
            self._calendar,
            self.foresight,
            cutoff,
            sensor_dropout,
            self.plan.spec.seed,
            lambda: self.clock(),  # Each task brings a clock of its own.
            self.plan.lesson_s,
        )
        if len(self._lessons) > max(len(self.plan.split.folds), 3):
            del self._lessons[next(iter(self._lessons))]
        return self._lessons[key]

    @property
    def is_pressed(self) -> bool:
        """Whether the budget has been too short to make all of a lesson's examples."""
        return any(lesson.done < 1 for lesson in self._lessons.values())

    def member(self, setup: Setup, lesson: Lesson, architecture: str, params: Params) -> Member:
        frame = lesson.sample
        shapes = Shapes(
            tokens=frame.inputs.window.shape[1],
            token_groups=token_groups(setup.layout),
            summary=frame.inputs.summary.shape[-1],
            steps=frame.inputs.steps.shape[-1],
            core_summary=frame.core[0],
            core_steps=frame.core[1],
            levels=self.plan.levels,
            knows_seasons=setup.layout.yearly,
            learns_quantiles=setup.method.training.loss == "quantile",
            dropout_passes=setup.method.mc_dropout_passes or 0,
        )
        return build(architecture, shapes, params)

    def forecaster(
        self,
        setup: Setup,
        lesson: Lesson,
        lineup: Lineup,
        fits: Fits,
        artifacts: Artifacts,
        factors: Floats,
    ) -> Forecaster:
        picks = [lineup.picks[position] for position in fits]
        members = [self.member(setup, lesson, pick.architecture, pick.params) for pick in picks]
        for member, number in zip(members, fits.values(), strict=True):
            member.restore(unpack(artifacts[number]))
        # A negative weight cancels another member's error, and would do harm if that one were lost.
        weights = [pick.weight if len(picks) == len(lineup.picks) else abs(pick.weight) for pick in picks]
        return Forecaster(lesson.features, members, weights, factors)
