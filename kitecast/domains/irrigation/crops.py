"""A crop's demand for water over its season."""

from typing import Annotated, Literal, get_args

import numpy as np
from pydantic import Field

from kitecast.errors import InputError
from kitecast.text import quoted
from kitecast.types import Floats, Ints, Mask, Record

Kc = Annotated[float, Field(ge=0, le=2)]
Days = Annotated[int, Field(ge=1, le=1000)]
StageDays = tuple[Days, Days, Days, Days]
Stage = Literal["unplanted", "initial", "development", "mid", "late", "harvested"]

STAGES: tuple[Stage, ...] = get_args(Stage)
SEEDLING_ROOT_M = 0.2


class Climate(Record):
    """The mean weather of the middle and late season. FAO-56's crop coefficients are for 2 m/s and 45%."""

    wind_speed: float = Field(ge=0, le=20)
    """The wind speed at a height of 2 m, in m/s."""
    rh_min: float = Field(ge=2, le=100)
    """The daily minimum of relative humidity, in %."""


class Crop(Record):
    kc: tuple[Kc, Kc, Kc]
    """The crop coefficient in the initial stage, in mid-season, and at the end of the season."""
    stage_days: StageDays
    """The lengths of the initial, development, mid-season and late stages."""
    root_depth_m: float = Field(ge=0.05, le=5)
    """The depth of the roots from mid-season on."""
    depletion_fraction: float = Field(ge=0.1, le=0.8)
    """The share of the root zone's water that the crop takes without stress, when it uses 5 mm a day."""
    height_m: float = Field(1, gt=0, le=30)
    """The crop's height, which is used only to adjust `kc` to a climate."""
    perennial: bool = False
    """Whether the roots have their full depth all season."""

    def adjusted(self, climate: Climate) -> "Crop":
        """Return the crop with `kc` adjusted to a climate (FAO-56, equations 62 and 65).

        Dry air and wind draw more water from a tall crop than from grass.
        """
        wind, humidity = np.clip(climate.wind_speed, 1, 6), np.clip(climate.rh_min, 20, 80)
        shift = float((0.04 * (wind - 2) - 0.004 * (humidity - 45)) * (np.clip(self.height_m, 0.1, 10) / 3) ** 0.3)
        initial, mid, end = self.kc
        return self.model_copy(update={"kc": (initial, max(mid + shift, 0), end + shift if end >= 0.45 else end)})

    def stage(self, age: Ints) -> Ints:
        """Return the position in `STAGES` at each age. `age` is 1 on the day of planting."""
        return np.searchsorted(np.cumsum((0, *self.stage_days)), age)

    def in_season(self, age: Ints) -> Mask:
        return (age >= 1) & (age <= sum(self.stage_days))

    def coefficient(self, age: Ints) -> Floats:
        """Return the crop coefficient (FAO-56, equation 66). Out of season, the initial stage's value applies."""
        initial, mid, end = self.kc
        return np.interp(age, np.cumsum(self.stage_days), (initial, mid, mid, end), right=initial)

    def root_depth(self, age: Ints) -> Floats:
        first = self.root_depth_m if self.perennial else min(SEEDLING_ROOT_M, self.root_depth_m)
        return np.interp(age, (1, sum(self.stage_days[:2])), (first, self.root_depth_m))


# These come from FAO-56: kc and height from table 12, one region's stage lengths from table 11, and from table 22 the
# depletion fraction and the smaller root depth, which is the one meant for scheduling irrigation.
ANNUALS = {
    "barley": ((0.3, 1.15, 0.25), (20, 25, 60, 30), 1.0, 0.55, 1.0),
    "beans_dry": ((0.4, 1.15, 0.35), (20, 30, 40, 20), 0.6, 0.45, 0.4),
    "beans_green": ((0.5, 1.05, 0.9), (20, 30, 30, 10), 0.5, 0.45, 0.4),
    "broccoli": ((0.7, 1.05, 0.95), (35, 45, 40, 15), 0.4, 0.45, 0.3),
    "cabbage": ((0.7, 1.05, 0.95), (40, 60, 50, 15), 0.5, 0.45, 0.4),
    "carrot": ((0.7, 1.05, 0.95), (30, 40, 60, 20), 0.5, 0.35, 0.3),
    "cotton": ((0.35, 1.15, 0.6), (30, 50, 60, 55), 1.0, 0.65, 1.35),
    "cucumber": ((0.6, 1.0, 0.75), (20, 30, 40, 15), 0.7, 0.5, 0.3),
    "groundnut": ((0.4, 1.15, 0.6), (35, 45, 35, 25), 0.5, 0.5, 0.4),
    "lettuce": ((0.7, 1.0, 0.95), (20, 30, 15, 10), 0.3, 0.3, 0.3),
    "maize": ((0.3, 1.2, 0.35), (30, 40, 50, 30), 1.0, 0.55, 2.0),
    "melon": ((0.5, 1.05, 0.75), (25, 35, 40, 20), 0.8, 0.4, 0.4),
    "millet": ((0.3, 1.0, 0.3), (20, 30, 55, 35), 1.0, 0.55, 1.5),
    "onion": ((0.7, 1.05, 0.75), (15, 25, 70, 40), 0.3, 0.3, 0.4),
    "peas_fresh": ((0.5, 1.15, 1.1), (15, 25, 35, 15), 0.6, 0.35, 0.5),
    "pepper": ((0.6, 1.05, 0.9), (30, 35, 40, 20), 0.5, 0.3, 0.7),
    "potato": ((0.5, 1.15, 0.75), (30, 35, 50, 30), 0.4, 0.35, 0.6),
    "sorghum": ((0.3, 1.05, 0.55), (20, 35, 40, 30), 1.0, 0.55, 1.5),
    "soybean": ((0.4, 1.15, 0.5), (20, 35, 60, 25), 0.6, 0.5, 0.75),
    "spring_wheat": ((0.3, 1.15, 0.25), (20, 25, 60, 30), 1.0, 0.55, 1.0),
    "sugar_beet": ((0.35, 1.2, 0.7), (30, 45, 90, 15), 0.7, 0.55, 0.5),
    "sugarcane": ((0.4, 1.25, 0.75), (35, 60, 190, 120), 1.2, 0.65, 3.0),
    "sunflower": ((0.35, 1.1, 0.35), (25, 35, 45, 25), 0.8, 0.45, 2.0),
    "sweet_corn": ((0.3, 1.15, 1.05), (20, 25, 25, 10), 0.8, 0.5, 1.5),
    "tomato": ((0.6, 1.15, 0.8), (30, 40, 45, 30), 0.7, 0.4, 0.6),
    "watermelon": ((0.4, 1.0, 0.75), (20, 30, 30, 30), 0.8, 0.4, 0.4),
    "winter_wheat": ((0.7, 1.15, 0.25), (30, 140, 40, 30), 1.5, 0.55, 1.0),
}
# Alfalfa is one cutting cycle. The trees stand on bare ground.
PERENNIALS = {
    "alfalfa": ((0.4, 1.2, 1.15), (5, 10, 10, 5), 1.0, 0.55, 0.7),
    "almond": ((0.4, 0.9, 0.65), (30, 50, 130, 30), 1.0, 0.4, 5.0),
    "apple": ((0.45, 0.95, 0.7), (20, 70, 90, 30), 1.0, 0.5, 4.0),
    "citrus": ((0.7, 0.65, 0.7), (60, 90, 120, 95), 1.2, 0.5, 4.0),
    "olive": ((0.65, 0.7, 0.7), (30, 90, 60, 90), 1.2, 0.65, 4.0),
    "table_grape": ((0.3, 0.85, 0.45), (20, 50, 75, 60), 1.0, 0.35, 2.0),
    "wine_grape": ((0.3, 0.7, 0.45), (30, 60, 40, 80), 1.0, 0.45, 1.75),
}
CROPS = {
    name: Crop(
        kc=kc, stage_days=days, root_depth_m=root, depletion_fraction=p, height_m=h, perennial=name in PERENNIALS
    )
    for name, (kc, days, root, p, h) in sorted((ANNUALS | PERENNIALS).items())
}


def find_crop(name: str) -> Crop:
    if name not in CROPS:
        raise InputError(
            "unknown_crop", f"{name!r} is not a known crop. Give its curve, or use one of {quoted(CROPS, most=None)}."
        )
    return CROPS[name]
