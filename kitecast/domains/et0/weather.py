"""A station, and which of a user's columns holds which weather variable in which unit."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from kitecast.errors import InputError
from kitecast.series.grid import DAY_S, Step
from kitecast.text import quoted
from kitecast.types import Floats, Record

Variable = Literal[
    "tmax",
    "tmin",
    "tmean",
    "tdew",
    "rh_max",
    "rh_min",
    "rh_mean",
    "vapour_pressure",
    "wind_speed",
    "solar_radiation",
    "sunshine_hours",
    "pressure",
    "precipitation",
]
Latitude = Annotated[float, Field(ge=-90, le=90)]
Elevation = Annotated[float, Field(ge=-450, le=9000)]
Weather = dict[Variable, Floats]
"""In default units, with NaN for a missing value. Radiation, sunshine and rain are per day, whatever the step."""


@dataclass(frozen=True)
class Unit:
    factor: float = 1
    zero: float = 0
    per_row: bool = False
    """An amount that gathers over a row's interval, as opposed to a rate or a state."""


@dataclass(frozen=True)
class Quantity:
    units: dict[str, Unit]
    """The first is the default, which `low` and `high` are in."""
    low: float
    high: float

    @property
    def default_unit(self) -> str:
        return next(iter(self.units))


PRESSURE_UNITS = {"kPa": Unit(), "hPa": Unit(0.1), "Pa": Unit(0.001), "mmHg": Unit(0.133322), "inHg": Unit(3.38639)}
SPEED_UNITS = {"m/s": 1, "km/h": 1 / 3.6, "mph": 0.44704, "knots": 1852 / 3600, "km/day": 1000 / DAY_S}
ENERGY_UNITS = {"MJ/m2": 1, "kJ/m2": 0.001, "J/cm2": 0.01, "kWh/m2": 3.6, "Wh/m2": 0.0036, "langley": 0.041868}
RADIATION_UNITS = {"MJ/m2/day": Unit(), "W/m2": Unit(DAY_S / 1e6)} | {
    name: Unit(factor, per_row=True) for name, factor in ENERGY_UNITS.items()
}
TEMPERATURE = Quantity({"C": Unit(), "F": Unit(5 / 9, zero=32), "K": Unit(zero=273.15)}, -95, 60)
# Hygrometers read a little over 100% in fog.
HUMIDITY = Quantity({"%": Unit(), "fraction": Unit(100)}, 1, 105)

# The ranges hold for any step, so they admit a logger's noon sun, cloudburst and small negative offset at night.
QUANTITIES: dict[Variable, Quantity] = {
    "tmax": TEMPERATURE,
    "tmin": TEMPERATURE,
    "tmean": TEMPERATURE,
    "tdew": TEMPERATURE,
    "rh_max": HUMIDITY,
    "rh_min": HUMIDITY,
    "rh_mean": HUMIDITY,
    "vapour_pressure": Quantity(PRESSURE_UNITS, 0, 8),
    "wind_speed": Quantity({name: Unit(factor) for name, factor in SPEED_UNITS.items()}, 0, 75),
    "solar_radiation": Quantity(RADIATION_UNITS, -2, 160),
    "sunshine_hours": Quantity({"h": Unit(per_row=True), "min": Unit(1 / 60, per_row=True)}, 0, 25),
    "pressure": Quantity(PRESSURE_UNITS, 30, 115),
    "precipitation": Quantity({"mm": Unit(per_row=True), "in": Unit(25.4, per_row=True)}, 0, 50_000),
}


class Station(Record):
    latitude: Latitude
    """Degrees, negative in the south."""
    elevation: Elevation
    """Metres above sea level."""
    wind_height: float | None = Field(None, ge=0.5, le=100)
    """Metres above the ground. Required with a wind column."""


class ColumnMapping(Record):
    """Where a variable comes from."""

    column: str | None = None
    """Left out, the variable's own name."""
    unit: str | None = None
    """Left out: C, %, kPa, m/s, MJ/m2/day, h or mm."""
    scale: float = Field(1, ge=1e-6, le=1e6)
    """0.1 for a column in tenths of the unit."""


class WeatherMap(Record):
    """How to read a station's table."""

    station: Station
    variables: dict[Variable, ColumnMapping] = Field({})

    def completed(self, columns: Collection[str]) -> "WeatherMap":
        """With each of `columns` that bears a variable's name, and has no other use, as that variable."""
        free = set(columns) - set(self.columns.values())
        by_name = {variable: ColumnMapping() for variable in QUANTITIES if variable in free}
        return WeatherMap(station=self.station, variables=by_name | self.variables)

    @property
    def columns(self) -> dict[Variable, str]:
        return {variable: source.column or variable for variable, source in self.variables.items()}

    def read(self, table: Mapping[str, Floats], step: Step) -> Weather:
        """The mapped columns in default units. Monthly rows hold daily means."""
        if absent := sorted(set(self.columns.values()) - set(table)):
            raise InputError(
                "missing_column",
                f"The weather has no column {quoted(absent)}. It has {quoted(sorted(table), 40) or 'none'}.",
            )
        if "wind_speed" in self.variables and self.station.wind_height is None:
            raise InputError(
                "missing_wind_height",
                f"Column {self.columns['wind_speed']!r} needs station.wind_height: the anemometer's height in metres, "
                "usually 2 on a farm and 10 at a weather service.",
            )
        rows_per_day = 1 if step.is_dated else DAY_S / step.seconds
        weather: Weather = {}
        for variable, column in self.columns.items():
            unit = self._unit(variable, step)
            values = np.asarray(table[column], float) * self.variables[variable].scale
            weather[variable] = (values - unit.zero) * unit.factor * (rows_per_day if unit.per_row else 1)
        return weather

    def _unit(self, variable: Variable, step: Step) -> Unit:
        quantity, name = QUANTITIES[variable], self.variables[variable].unit
        if name is None and variable == "solar_radiation" and not step.is_dated:
            raise InputError(
                "missing_unit",
                f"Column {self.columns[variable]!r} needs a unit at a step of {step}: W/m2 for a mean, or one of "
                f"{quoted(ENERGY_UNITS)} for the total of each row.",
            )
        if name is not None and name not in quantity.units:
            raise InputError(
                "unknown_unit",
                f"{name!r:.40} is not a unit of {variable}. Use one of {quoted(quantity.units, most=None)}.",
            )
        return quantity.units[name or quantity.default_unit]
