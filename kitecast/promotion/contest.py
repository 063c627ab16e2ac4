"""Two versions' forecasts of the same steps from the same origins, neither made with knowledge of the outcome.

The candidate's are its holdout forecasts. The incumbent's file was fitted on every row that it had, its own holdout
included, so it is run only from origins after those rows. For earlier origins its stored holdout forecasts stand in.
"""

import io
from dataclasses import dataclass

import numpy as np
import pandas as pd

from kitecast.inference.contract import Contract
from kitecast.inference.predictor import Predictor
from kitecast.jobs.rows import usable_rows
from kitecast.jobs.spec import JobSpec
from kitecast.live.scoring import bands
from kitecast.promotion.breaks import breaks
from kitecast.promotion.replay import replay
from kitecast.promotion.rules import FEWEST_ORIGINS, FEWEST_STEPS, MOST_PINBALL, Comparison, Verdict
from kitecast.series.panel import Panel
from kitecast.training.metrics import pinball

KEY = ["series", "origin", "lead"]


@dataclass(frozen=True)
class Incumbent:
    model: Predictor
    holdout: bytes


@dataclass(frozen=True)
class Candidate:
    contract: Contract
    holdout: bytes
    spec: JobSpec
    panel: Panel
    """The dataset version that it was trained on."""


def judge(candidate: Candidate, incumbent: Incumbent, margin: float) -> Verdict:
    """`margin` is the share of the incumbent's MAE that the candidate must save."""
    if found := breaks(incumbent.model.contract, candidate.contract):
        return Verdict(False, f"Its contract would break the incumbent's callers: {'; '.join(found)}.")
    pairs = _paired(candidate, incumbent)
    origins, steps = pairs["origin"].nunique(), pairs["timestamp"].nunique()
    if origins < FEWEST_ORIGINS or steps < FEWEST_STEPS:
        return Verdict(
            False,
            f"There is too little overlap to judge: both have out-of-sample forecasts of {steps} steps from {origins} "
            f"origins, and it takes {FEWEST_STEPS} from {FEWEST_ORIGINS}.",
        )
    return _verdict(_compare(pairs, incumbent.model.contract, margin))


def _verdict(found: Comparison) -> Verdict:
    wins = found.mae < (1 - found.margin) * found.incumbent_mae
    reason = (
        f"Its MAE is {found.mae:.4g} against the incumbent's {found.incumbent_mae:.4g}, on the same {found.points} "
        f"points from {found.start} to {found.end}: {'' if wins else 'not '}better by the margin of "
        f"{100 * found.margin:g}%."
    )
    if wins and found.pinball > MOST_PINBALL * found.incumbent_pinball:
        losses = f"{found.pinball:.4g} against {found.incumbent_pinball:.4g}"
        return Verdict(False, f"{reason} But its quantiles are far worse: their pinball loss is {losses}.", found)
    return Verdict(wins, reason, found)


def _compare(pairs: pd.DataFrame, contract: Contract, margin: float) -> Comparison:
    actual, grid = pairs["actual"].to_numpy(), contract.grid
    start, end = grid.format(np.sort(grid.parse(list(pairs["timestamp"].unique())))[[0, -1]])
    ours, theirs = (pairs[list(names)].to_numpy() for names in (_rivals(contract), _rivals(contract).values()))
    return Comparison(
        mae=float(np.abs(ours[:, 0] - actual).mean()),
        incumbent_mae=float(np.abs(theirs[:, 0] - actual).mean()),
        pinball=pinball(actual, ours[:, 1:], contract.quantiles),
        incumbent_pinball=pinball(actual, theirs[:, 1:], contract.quantiles),
        margin=margin,
        start=start,
        end=end,
        origins=pairs["origin"].nunique(),
        points=len(pairs),
        replayed_points=int(pairs["replayed"].sum()),
    )


def _rivals(contract: Contract) -> dict[str, str]:
    """For the forecast and each of the incumbent's quantiles, the candidate's column and the incumbent's beside it."""
    return {name: f"incumbent_{name}" for name in ("forecast", *bands(contract))}


def _paired(candidate: Candidate, incumbent: Incumbent) -> pd.DataFrame:
    """The rows of the candidate's holdout that the incumbent has a forecast for, with that forecast."""
    contract = incumbent.model.contract
    ours = pd.read_parquet(io.BytesIO(candidate.holdout)).dropna(subset="actual")
    ours = ours[(ours["lead"] <= contract.span) & ours["series"].isin(contract.series or ("",))]
    codes, stamps = pd.factorize(ours["origin"])
    ours = ours.assign(moment=contract.grid.parse(list(stamps))[codes])
    unseen = ours["moment"] > contract.trained_end
    stored = _with_stored(ours[~unseen], incumbent).assign(replayed=False)
    replayed = _with_replayed(ours[unseen], candidate, incumbent).assign(replayed=True)
    pairs = pd.concat([stored, replayed])
    return pairs.take(np.flatnonzero(np.isfinite(pairs[list(_rivals(contract).values())].to_numpy()).all(axis=1)))


def _with_stored(ours: pd.DataFrame, incumbent: Incumbent) -> pd.DataFrame:
    names = _rivals(incumbent.model.contract) | {"actual": "then"}
    theirs = pd.read_parquet(io.BytesIO(incumbent.holdout), columns=[*KEY, *names])
    pairs = ours.merge(theirs.rename(columns=names), on=KEY)
    # Where readings have been corrected since, the incumbent was forecasting other data.
    return pairs[np.isclose(pairs["actual"], pairs["then"])].drop(columns="then")


def _with_replayed(ours: pd.DataFrame, candidate: Candidate, incumbent: Incumbent) -> pd.DataFrame:
    contract = incumbent.model.contract
    spec = candidate.spec.model_copy(update={"past_covariates": contract.past_columns, "window": None})
    panel = usable_rows(spec, candidate.panel)
    series = pd.Index(contract.series or ("",)).get_indexer(pd.Index(ours["series"]))
    origins = np.searchsorted(panel.times, ours["moment"].to_numpy())
    asked, which = np.unique(np.stack([series, origins]), axis=1, return_inverse=True)
    forecasts = replay(incumbent.model, panel, *asked)[which, ours["lead"].to_numpy() - 1 - contract.gap]
    return ours.assign(**dict(zip(_rivals(contract).values(), forecasts.T, strict=True)))
