"""A ridge regression of the target on the covariates, fitted to each window inside the graph."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from kitecast.models.pretrained.layers import TINY, DayAffinity, mlp
from kitecast.models.pretrained.layout import DAY_FEATURES, HOURS, Days, Layout, Leads
from kitecast.models.pretrained.limits import CONTEXT_DAYS

HISTORY_HOURS = CONTEXT_DAYS * HOURS
TRAILING_HOURS = (3, 12, 48)
LEAST_PENALTY = 0.004
LARGEST_DEVIATION = 8.0
"""Covariates are clipped at this many mean absolute deviations."""
FIT_SUMMARIES = 2

# Training starts each feature from these values: its weights on the covariate and on the trailing means, its bias,
# its floor, and its weights on the time of day (a constant, the target's mean profile, a sine and a cosine).
INITIAL_FEATURES = (
    ((1.0, 0.0, 0.0, 0.0), 0.0, -9.0, (1.0, 0.0, 0.0, 0.0)),
    ((0.7, 0.3, 0.0, 0.0), -0.7, 0.0, (1.0, 0.0, 0.0, 0.0)),
    ((-0.7, -0.3, 0.0, 0.0), -0.5, 0.0, (1.0, 0.0, 0.0, 0.0)),
    ((0.8, 0.2, 0.0, 0.0), 0.0, -9.0, (0.0, 1.0, 0.0, 0.0)),
    ((0.0, 1.0, 0.0, 0.0), 0.0, -9.0, (1.0, 0.0, 0.0, 0.0)),
    ((0.0, 0.0, 0.5, 0.5), 0.0, -9.0, (1.0, 0.0, 0.0, 0.0)),
    ((0.2, 0.2, 0.5, 0.1), 0.0, 0.0, (1.0, 0.3, 0.0, 0.0)),
    ((1.0, 0.0, 0.0, 0.0), 0.0, -9.0, (0.0, 0.0, 1.0, 0.0)),
)
FEATURES = len(INITIAL_FEATURES)


class Effect(NamedTuple):
    """What the covariates add to the standardised target."""

    history: Tensor
    """[batch, hour of the day, day]."""
    ahead: Tensor
    """[batch, lead, 1]."""
    unknown: Tensor
    """[batch, lead, 1], the size of the effect of those covariates that are missing at each lead."""
    summary: Tensor
    """[batch, FIT_SUMMARIES], the share of variance explained and the effective number of coefficients."""


class CovariateRegression(nn.Module):
    """Regresses the target's differences from similar days on the covariates' differences from the same days.

    The features, the weight of each day and the penalty on each coefficient are learned. All covariates share the same
    weights, so their number, order and meaning are free.
    """

    def __init__(self) -> None:
        super().__init__()
        mix, bias, floor, by_time = (torch.tensor(column) for column in zip(*INITIAL_FEATURES, strict=True))
        self.mix, self.bias, self.by_time = nn.Parameter(mix), nn.Parameter(bias[:, None]), nn.Parameter(by_time)
        self.floor = nn.Parameter(floor[:, None], requires_grad=False)
        self.affinity = DayAffinity(decay_days=10)
        self.distance_weight = nn.Parameter(torch.tensor(0.5))
        self.outlier_weight = nn.Parameter(torch.tensor(-2.0))
        self.day_weight = mlp(DAY_FEATURES + 4, 16, 1)
        self.shrinkage = mlp(2 * FEATURES + 3, 32, FEATURES)

    def forward(self, layout: Layout, days: Days, leads: Leads, target: Tensor, seen: Tensor) -> Effect:
        """Fit `target`, which is [batch, hour of the day, day] and zero where `seen` is."""
        count = int(days.covariates.shape[1])
        if not count:
            nothing = torch.zeros_like(leads.hour, dtype=target.dtype)[..., None]
            return Effect(torch.zeros_like(target), nothing, nothing, torch.zeros_like(target[:, 0, :FIT_SUMMARIES]))
        history, ahead, missing = _inputs(days, leads, seen, count)

        profile = target.sum(2, keepdim=True) / (seen.sum(2, keepdim=True) + 0.1)
        clock = (layout.to_hours @ layout.clock[:, ::2]) @ self.by_time[:, 2:].T + self.by_time[:, 0]
        by_hour = profile * self.by_time[:, 1] + clock
        by_lead = (layout.from_hours @ by_hour).transpose(1, 2)
        by_lead = by_lead.gather(2, leads.step_of_day[:, None].expand(-1, FEATURES, -1))
        by_hour = by_hour.transpose(1, 2)[..., None] * seen[:, None]
        history = self._features(history, by_hour.flatten(2))
        ahead = self._features(ahead, by_lead)

        coefficients, sizes, summary = self._fit(history, days, target, seen, count, layout.step_hours)
        return Effect(
            (coefficients @ history).reshape(-1, HOURS, CONTEXT_DAYS),
            (coefficients @ ahead).transpose(1, 2),
            (sizes @ missing).transpose(1, 2),
            summary,
        )

    def _features(self, inputs: Tensor, by_time: Tensor) -> Tensor:
        """Return [batch, covariate and feature, time] from inputs of [batch, covariate, input, time]."""
        bent = torch.maximum(self.mix @ inputs + self.bias, self.floor)
        return (bent * by_time[:, None]).flatten(1, 2)

    def _fit(
        self, features: Tensor, days: Days, target: Tensor, seen: Tensor, count: int, step_hours: float
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Return the coefficients, the size of each covariate's effect, and the fit's summary."""
        size, rows = count * FEATURES, HOURS // 2
        # Neighbouring hours have nearly the same errors, so every second one is enough.
        features = features.reshape(-1, size, rows, 2 * CONTEXT_DAYS)[..., :CONTEXT_DAYS]
        target, seen = (table.reshape(-1, rows, 2 * CONTEXT_DAYS)[..., :CONTEXT_DAYS] for table in (target, seen))
        similar = self._similar_days(days.calendar, target, seen)
        support = seen @ similar + 1e-6
        change = (target - target @ similar / support) * seen
        baseline = (features.flatten(1, 2) @ similar).reshape(-1, size, rows, CONTEXT_DAYS)
        root_weights, amount = self._root_weights(days.calendar, change, seen * support / (support + 1e-3))
        design = ((features - baseline / support[:, None]) * root_weights[:, None]).flatten(2)
        change = (change * root_weights).flatten(1)[..., None]

        gram = design @ design.transpose(1, 2)
        identity = torch.eye(size, device=gram.device)
        deviation = ((gram * identity).sum(2, keepdim=True) + 2e-3).sqrt()
        target_deviation = ((change * change).sum(1, keepdim=True) + TINY**2).sqrt()
        correlation = design @ change / (deviation * target_deviation)

        by_covariate = correlation.reshape(-1, count, FEATURES)
        best = correlation.abs().amax(1, keepdim=True)
        shared = torch.cat([best, amount, torch.full_like(best, min(step_hours, 24) / 24)], 2).expand(-1, count, -1)
        evidence = torch.cat([3 * by_covariate.abs(), deviation.log().reshape(-1, count, FEATURES), 2 * shared], 2)
        kept = self.shrinkage(evidence).sigmoid().reshape(-1, size, 1) * (1 - LEAST_PENALTY) ** 0.5

        # In these units the penalised normal equations have a unit diagonal, which bounds their eigenvalues.
        unit = kept / deviation
        system = gram * (unit * unit.transpose(1, 2) * (1 - identity)) + identity
        solution = solve(system, correlation * kept, size)
        standardised = solution * kept * target_deviation
        sizes = standardised.abs().reshape(-1, count, FEATURES).sum(2)[:, None]
        explained = (solution * correlation * kept).sum(1)
        summary = torch.cat([explained, (solution * kept).abs().sum(1)], 1)
        return (standardised / deviation).transpose(1, 2), sizes, summary

    def _similar_days(self, calendar: Tensor, target: Tensor, seen: Tensor) -> Tensor:
        """Return [batch, other day, day], the weight of each other day in each day's baseline."""
        squares = (target * target).transpose(1, 2) @ seen
        shared = seen.transpose(1, 2) @ seen
        total = (squares + squares.transpose(1, 2) - 2 * target.transpose(1, 2) @ target).relu()
        typical = total.sum((1, 2), keepdim=True) / (shared.sum((1, 2), keepdim=True) + 1) + 1e-3
        distance = ((total / typical + 1) / (shared + 1) + 0.05).log()
        absent = (seen.amax(1)[..., None] - 1) * 30
        return (self.affinity(calendar) - self.distance_weight * distance + absent).softmax(1)

    def _root_weights(self, calendar: Tensor, change: Tensor, usable: Tensor) -> tuple[Tensor, Tensor]:
        """Return the square roots of the rows' weights, which sum to one, and the logarithm of the sample size."""
        size = change.abs() * usable
        amount = usable.sum((1, 2), keepdim=True) + 1
        size = size / (size.sum((1, 2), keepdim=True) / amount + TINY)
        share = usable.mean(1)
        age = torch.linspace(2, 0, CONTEXT_DAYS, device=change.device).expand_as(share)
        by_day = torch.stack([(size.mean(1) / (share + 0.01) + 0.1).log(), share, age, (-4 * age).exp()], 2)
        day_weights = self.day_weight(torch.cat([by_day, calendar], 2)).sigmoid().transpose(1, 2)
        roots = usable * day_weights / (1 + self.outlier_weight.exp() * size)
        return roots / ((roots * roots).sum((1, 2), keepdim=True) + 1e-6).sqrt(), amount.log() - 5


def solve(system: Tensor, right: Tensor, size: int) -> Tensor:
    """Return the solution of symmetric systems whose eigenvalues lie between LEAST_PENALTY and `size`.

    ONNX has no solver, so Newton-Schulz iterations invert the matrix. Each is scaled to the range that the eigenvalues
    can still have, which halves their number.
    """
    with torch.no_grad():
        identity = torch.eye(size, device=system.device)
        low, high = LEAST_PENALTY, 1.05 * size
        peak = (low + high) ** 2 / 4
        inverse, low = identity * ((low + high) / peak) - system / peak, low * high / peak
        while low < 0.9:
            peak = (low + 1) ** 2 / 4
            inverse, low = inverse @ (identity * ((low + 1) / peak) - system @ inverse * (1 / peak)), low / peak
        guess = inverse @ right
    # One step of refinement improves the solution, and carries the exact gradient without the iterations.
    return guess + inverse @ (right - system @ guess)


def _inputs(days: Days, leads: Leads, seen: Tensor, count: int) -> tuple[Tensor, Tensor, Tensor]:
    """Return the standardised covariates with their trailing means, in the history and at the leads.

    Only hours in which the target was seen set the scale. A missing value becomes the mean for its time of day. The
    third result marks the values that are missing at the leads.
    """
    hourly, hours = days.covariates, int(days.covariates.shape[2])
    absent, absent_ahead = hourly.isnan(), leads.covariates.isnan()
    # The hour in progress may hold steps after the origin, on which no earlier lead may depend.
    complete = torch.arange(1.0 - HISTORY_HOURS + HOURS, HOURS + 1, device=seen.device) <= days.hours_today + 1e-3
    known = 1 - absent.float()
    counted = known[..., :HISTORY_HOURS] * (seen.transpose(1, 2).flatten(1) * complete)[:, None]
    hourly = hourly.masked_fill(absent, 0)
    past = hourly[..., :HISTORY_HOURS]
    # Subtracting one of its own values makes a constant covariate exactly zero.
    anchor = past.gather(2, counted.argmax(2, keepdim=True))
    total = counted.sum(2, keepdim=True) + 1e-6
    centre = ((past - anchor) * counted).sum(2, keepdim=True) / total + anchor
    deviation = ((past - centre).abs() * counted).sum(2, keepdim=True) / total
    factor = deviation.sign() / (deviation + 1e-30)
    hourly = ((hourly - centre) * factor).clamp(-LARGEST_DEVIATION, LARGEST_DEVIATION)

    by_day = (-1, count, CONTEXT_DAYS, HOURS)
    usual = (hourly[..., :HISTORY_HOURS] * counted).reshape(by_day).sum(2) / (counted.reshape(by_day).sum(2) + 0.1)
    usual = usual.repeat(1, 1, hours // HOURS)
    hourly = hourly * known + usual * (1 - known)

    longest = max(TRAILING_HOURS)
    sums = nn.functional.pad(hourly, (longest + 1, 0)).cumsum(2)
    before = sums[..., longest:-1]
    means = [(before - sums[..., longest - width : longest - width + hours]) / width for width in TRAILING_HOURS]
    inputs = torch.stack([hourly, *means], 2)

    at_lead = leads.hour[:, None].expand(-1, count, -1)
    now = ((leads.covariates - centre) * factor).clamp(-LARGEST_DEVIATION, LARGEST_DEVIATION)
    now = torch.where(absent_ahead, usual.gather(2, at_lead), now)
    trailing = inputs[:, :, 1:].gather(3, at_lead[:, :, None].expand(-1, -1, len(TRAILING_HOURS), -1))
    history = inputs[..., :HISTORY_HOURS].reshape(-1, CONTEXT_DAYS, HOURS).transpose(1, 2)
    return (
        history.reshape(-1, count, 1 + len(TRAILING_HOURS), HISTORY_HOURS),
        torch.cat([now[:, :, None], trailing], 2),
        absent_ahead.float(),
    )
