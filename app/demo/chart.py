"""The demo's picture: the forecast, and below it how the model did on data that it had not seen."""

import re
from pathlib import Path

import matplotlib
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import get_font_names

from kitecast.inference.contract import Contract
from kitecast.types import Json

INK, BLUE, GREY = "#22272e", "#1f6feb", "#9aa1a9"
FEWEST_STEPS_SHOWN, HORIZONS_SHOWN = 60, 7
CHINESE_FONT = re.compile("CJK SC|WenQuanYi|YaHei|PingFang")


def save_chart(
    path: Path, title: str, model: Json, history: pd.DataFrame, forecast: pd.DataFrame, holdout: pd.DataFrame
) -> None:
    contract = Contract.model_validate(model["contract"])
    shown = max(FEWEST_STEPS_SHOWN, HORIZONS_SHOWN * contract.horizon)
    past, ahead, tested = (
        rows.tz_localize(None) for rows in (history.tail(shown), forecast, _first_forecasts(holdout).tail(shown))
    )

    fonts = ["DejaVu Sans", *sorted(name for name in get_font_names() if CHINESE_FONT.search(name))]
    with matplotlib.rc_context({"font.family": fonts, "text.parse_math": False, "date.converter": "concise"}):
        figure = Figure(figsize=(11, 7), layout="constrained")
        figure.suptitle(title, fontsize=14)
        above, below = figure.subplots(2)
        above.plot(past[contract.target], color=INK, linewidth=1.2, label="actual")
        _draw_forecast(above, ahead, contract, f"The next {contract.horizon} steps")
        below.plot(tested["naive"], color=GREY, linewidth=1, linestyle="--", label="naive")
        below.plot(tested["actual"], color=INK, linewidth=1.2, label="actual")
        scores = "MAE {mae:.4g}, naive {naive_mae:.4g}".format_map(model["metrics"])
        _draw_forecast(below, tested, contract, f"The end of the held-out span (over all of it: {scores})")
        figure.savefig(path, dpi=130)


def _draw_forecast(axes: Axes, rows: pd.DataFrame, contract: Contract, title: str) -> None:
    low, high = contract.quantiles[0], contract.quantiles[-1]
    band = f"{low:.0%} to {high:.0%}"
    axes.fill_between(rows.index, rows[f"q{low}"], rows[f"q{high}"], color=BLUE, alpha=0.2, linewidth=0, label=band)
    axes.plot(rows["forecast"], color=BLUE, linewidth=1.6, marker="o" if len(rows) < 8 else "", label="forecast")
    axes.set_title(title, loc="left", fontsize=11)
    axes.set_ylabel(contract.target)
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.25)
    axes.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False)


def _first_forecasts(holdout: pd.DataFrame) -> pd.DataFrame:
    """Keep the earliest forecast of each time. The latest would show only the short leads, which are the easy ones."""
    rows = holdout[~holdout.index.duplicated()].sort_index()
    return rows.loc[: rows["actual"].last_valid_index()]
