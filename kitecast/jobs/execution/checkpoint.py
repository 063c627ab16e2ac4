"""All that a refresh needs beside the model file: the job's plan, each member's weights, and the recent errors.

The service stores it with a model version, so a change of this format needs a default or a migration.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from kitecast.jobs.execution.context import JobContext
from kitecast.jobs.planning.plan import Plan
from kitecast.jobs.tasks import MemberConfig
from kitecast.postprocess.aggregation import Blending
from kitecast.postprocess.arrays import dump_arrays, load_arrays, prefixed, unprefixed
from kitecast.postprocess.calibration import Calibration
from kitecast.postprocess.error_log import ErrorLog
from kitecast.training.ensemble import Ensemble
from kitecast.training.online import OnlineModel
from kitecast.training.training_set import TrainingSet
from kitecast.types import Floats, Record


class CheckpointHeader(Record):
    plan: Plan
    members: tuple[MemberConfig, ...]
    fitted_steps: int
    """How long the history was at the last full fit."""
    start_s: int
    """The time from which positions are counted, in seconds since 1970."""
    learned_until: int


@dataclass(frozen=True)
class Checkpoint:
    header: CheckpointHeader
    arrays: dict[str, np.ndarray]

    @classmethod
    def of(cls, context: JobContext, members: tuple[MemberConfig, ...], model: OnlineModel, fitted_steps: int) -> Self:
        ensemble = model.ensemble
        parts = {
            "features": ensemble.features.state(),
            "blending": ensemble.blending._asdict(),
            "calibration": ensemble.calibration._asdict(),
            "prior_blending": model.prior_blending._asdict(),
            "prior_calibration": model.prior_calibration._asdict(),
            "log": vars(model.log),
        } | {f"member{position}": member.state() for position, member in enumerate(ensemble.members)}
        header = CheckpointHeader(
            plan=context.plan.model_copy(update={"live_residuals": None}),
            members=members,
            fitted_steps=fitted_steps,
            start_s=int(context.panel.start.astype("M8[s]").astype(int)),
            learned_until=model.learned_until,
        )
        return cls(
            header, {name: one for prefix, part in parts.items() for name, one in prefixed(prefix, part).items()}
        )

    def model(self, context: JobContext, training_set: TrainingSet) -> OnlineModel:
        """Rebuild the model, with its positions counted from the first row of the context's panel."""
        header, arrays, (candidate,) = self.header, self.arrays, context.plan.candidates
        training_set.features.load_state(unprefixed("features", arrays))
        members = [
            context.build_member(candidate, training_set, one.architecture, one.params) for one in header.members
        ]
        for position, member in enumerate(members):
            member.restore(unprefixed(f"member{position}", arrays))
        blending, prior_blending = (Blending(**unprefixed(name, arrays)) for name in ("blending", "prior_blending"))
        calibration, prior = (Calibration(**unprefixed(name, arrays)) for name in ("calibration", "prior_calibration"))
        shift = int(context.panel.grid.steps_between(context.panel.start, np.datetime64(header.start_s, "s")))
        log = ErrorLog(**unprefixed("log", arrays))
        ensemble = Ensemble(training_set.features, members, blending, calibration)
        return OnlineModel(
            ensemble, replace(log, time=log.time + shift), header.learned_until + shift, prior_blending, prior
        )

    @property
    def weights(self) -> Floats:
        return self.arrays["blending/weights"].astype(float)

    def dumps(self) -> bytes:
        return dump_arrays(self.arrays | {"header": np.frombuffer(self.header.model_dump_json().encode(), np.uint8)})

    @classmethod
    def loads(cls, data: bytes) -> Self:
        arrays = load_arrays(data)
        return cls(CheckpointHeader.model_validate_json(arrays.pop("header").tobytes()), arrays)
