"""The same point of earlier cycles: this time yesterday and last week, or this month in other years."""

import torch
from torch import Tensor

from kitecast.features.view import FeatureBlock, View, latest_means, moving_mean, running_total, take

FADE = 0.85
DAY_TYPES = ("day_off", "holiday", "festival", "year_end")


class SeasonalLags:
    """For each position, the same point of each cycle in the history before `until`, and how alike those were."""

    def __init__(self, view: View, positions: Tensor, until: int) -> None:
        cycle = view.layout.cycle
        back = torch.arange(1, until // cycle + 1)
        self.positions = until + ((positions - until) % cycle)[:, None] - cycle * back
        weights = FADE**back * (0.05 + take(view.seen[:, 0], self.positions))
        if view.layout.workdays and view.layout.week:
            same_type, same_weekday = (
                (take(dates, self.positions) == take(dates, positions)[..., None]).float()
                for dates in (view.dates("day_off"), view.dates("weekday"))
            )
            weights = weights * (0.03 + same_type) * (1 + same_weekday)
        self.weights = weights / weights.sum(-1, keepdim=True)

    def blend(self, lagged: Tensor) -> Tensor:
        """What is usual, from values taken at `self.positions`."""
        return (lagged * (self.weights if lagged.dim() == 3 else self.weights[:, None])).sum(-1)

    def usual(self, values: Tensor) -> Tensor:
        return self.blend(take(values, self.positions))


def cycle_inputs(view: View) -> tuple[FeatureBlock, Tensor]:
    """Also returns the usual value of each step ahead, which members then only have to correct."""
    layout, block = view.layout, FeatureBlock()
    lags = SeasonalLags(view, view.ahead, layout.lookback)
    lagged = take(view.target, lags.positions)
    usual = lags.blend(lagged)

    reach = max(layout.cycle // 24, 1)
    ends = (lags.positions + reach).clamp(max=layout.lookback - 1)
    smooth = moving_mean(running_total(view.target), ends, 2 * reach + 1)
    earlier = [*lagged[..., :3].unbind(-1), lagged.mean(-1), smooth[..., 0], lags.blend(smooth)]
    references = [lags.positions[:, 0]]
    if layout.week:
        weeks = range(1, min(layout.lookback // layout.week, 2) + 1)
        references += [layout.lookback + view.leads % layout.week - back * layout.week for back in weeks]
        earlier += [take(view.target, positions) for positions in references[1:]]
    block.core_steps.append(torch.stack(earlier, 1) - usual[:, None])
    block.steps.append(torch.stack([usual, lags.blend((lagged - usual[..., None]).abs())], 1))

    if layout.workdays:
        day_types = torch.stack([view.dates(name) for name in DAY_TYPES], 1)
        block.core_steps.append(take(day_types, view.ahead) - lags.usual(day_types))
        block.steps += [take(day_types, positions) for positions in references[:2]]
    if layout.future_count and not layout.climatology:
        _add_driver_changes(view, lags, block)
    if layout.lookback >= 2 * layout.cycle:
        _add_latest_surprises(view, block)
    return block, usual


def _add_driver_changes(view: View, lags: SeasonalLags, block: FeatureBlock) -> None:
    """How the weather ahead differs from that of the days which the usual value comes from."""
    cycle, total = view.layout.cycle, running_total(view.drivers)
    for length in sorted({1, max(cycle // 6, 1), cycle}):
        now, then = moving_mean(total, view.ahead, length), moving_mean(total, lags.positions, length)
        change = now - lags.blend(then)
        straight = view.layout.future_channels
        block.core_steps.append(change[:, :straight])
        block.steps += [change[:, straight:]] + ([now - then[..., 0]] if length > 1 else [])


def _add_latest_surprises(view: View, block: FeatureBlock) -> None:
    """How the last cycle ran against what was usual, and how much of that the weather may explain."""
    layout = view.layout
    start = layout.lookback - layout.cycle
    lags = SeasonalLags(view, torch.arange(start, layout.lookback), start)
    last = view.target[:, start:]
    block.core_summary.append(latest_means(last - lags.usual(view.target), layout.memories))
    block.summary.append(latest_means(last - view.target[:, start - layout.cycle : start], layout.memories))
    if layout.week and layout.future_count:
        weather = view.drivers[:, : layout.future_channels]
        change = weather[..., start : layout.lookback] - lags.usual(weather)
        block.core_summary.append(latest_means(change, sorted({max(layout.cycle // 24, 1), layout.cycle})))
