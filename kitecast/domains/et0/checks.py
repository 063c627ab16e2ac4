"""Checks for impossible weather. Its usual cause is a wrong unit, which would give a plausible but wrong ET0."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from kitecast.domains.et0.equations import Sun, saturation, standard_pressure
from kitecast.domains.et0.weather import QUANTITIES, Station, Variable, Weather
from kitecast.errors import InputError
from kitecast.series.findings import runs
from kitecast.series.grid import Grid
from kitecast.text import quoted
from kitecast.types import Floats, Times

TWILIGHT_MJ = 1
RECORD_DAILY_WIND = 50
RECORD_DAILY_RAIN = 2000
DAYS_TO_DOUBT = 14
STILL_DAYS_TO_DOUBT = 7


@dataclass(frozen=True)
class WeatherScreen:
    """Refuses impossible readings in `weather`, or blanks them there and lists them in `faults`."""

    weather: Weather
    times: Times
    grid: Grid
    columns: Mapping[Variable, str]
    """The user's name for each variable, for messages."""
    faulty_share: float = 0
    """Up to this share of a variable's readings, impossible ones become missing. More are refused."""
    faults: list[str] = field(default_factory=list)

    def check_ranges(self) -> None:
        """Check the limits that hold at any step."""
        for variable in self.weather:
            self._require(variable, "no sensor reads that", QUANTITIES[variable].low, QUANTITIES[variable].high)
        if "tmax" in self.weather:
            self._require("tmin", "it cannot exceed tmax", high=self.weather["tmax"], partner="tmax")
        if "rh_max" in self.weather:
            self._require("rh_min", "it cannot exceed rh_max", high=self.weather["rh_max"], partner="rh_max")

    def check_days(self, station: Station, sun: Sun) -> None:
        """Check the limits that hold for whole days at this station."""
        dimmest = np.where(sun.radiation > 5, 0.002 * sun.radiation, 0)
        at_latitude = f"at latitude {station.latitude:g} on that date"
        self._require(
            "solar_radiation", f"the sun cannot give that {at_latitude}", dimmest, sun.radiation + TWILIGHT_MJ
        )
        # Refraction keeps the sun up for longer than the equation says, and by hours near the poles.
        longest = sun.daylight_hours + (0.5 if abs(station.latitude) < 60 else 3)
        self._require("sunshine_hours", f"the day is shorter {at_latitude}", high=longest)
        usual = standard_pressure(station.elevation)
        self._require("pressure", f"air at {station.elevation:g} m does not weigh that", 0.88 * usual, 1.08 * usual)
        self._require("rh_max", "no day is so dry", low=2)
        self._require("rh_mean", "no day is so dry", low=2)
        self._require("wind_speed", "no day is so windy", high=RECORD_DAILY_WIND)
        self._require("precipitation", "no day is so wet", high=RECORD_DAILY_RAIN)
        if "tmax" in self.weather:
            wettest = self.weather["tmax"] + 1
            self._require("tdew", "air at tmax cannot hold that much water", high=wettest)
            self._require("vapour_pressure", "air at tmax cannot hold that much water", high=saturation(wettest))

    def doubts(self, sun: Sun) -> list[str]:
        """Return warnings about readings that are possible on any one day, but unlikely on many days."""
        unknown = np.full(len(self.times), np.nan)
        clearness = self.weather.get("solar_radiation", unknown) / np.where(sun.radiation > 15, sun.radiation, np.nan)
        clearness, wind = (values[~np.isnan(values)] for values in (clearness, self.weather.get("wind_speed", unknown)))
        doubts = []
        if len(clearness) >= DAYS_TO_DOUBT and clearness.max() < 0.25:
            doubts.append(f"Column {self.columns['solar_radiation']!r} has no bright day. Is its unit kWh/m2?")
        if len(wind) >= DAYS_TO_DOUBT and wind.mean() > 9:
            doubts.append(f"Column {self.columns['wind_speed']!r} averages {wind.mean():.0f} m/s. Is its unit km/h?")
        return doubts + self._seized_anemometer()

    def _seized_anemometer(self) -> list[str]:
        """Warn of a long run of zero wind. A seized anemometer reads 0, which is possible but lowers ET0 a lot."""
        still = np.flatnonzero(self.weather.get("wind_speed", np.empty(0)) == 0)
        if not still.size:
            return []
        first, last = runs(still)
        return [
            f"Column {self.columns['wind_speed']!r} is 0 for {STILL_DAYS_TO_DOUBT} days or more from {since}. If the "
            "anemometer was stuck, make those readings null, or ET0 is too low."
            for since in self.grid.format(self.times[first[last - first + 1 >= STILL_DAYS_TO_DOUBT][:1]])
        ]

    def _require(
        self,
        variable: Variable,
        reason: str,
        low: Floats | float = -np.inf,
        high: Floats | float = np.inf,
        partner: Variable | None = None,
    ) -> None:
        """Refuse or blank values outside the limits. A `partner` sets the limit, so it is blanked in those rows too."""
        if variable not in self.weather:
            return
        values, lows, highs = np.broadcast_arrays(self.weather[variable], low, high)
        rows = np.flatnonzero((values < lows) | (values > highs))
        if not rows.size:
            return
        row, quantity = rows[0], QUANTITIES[variable]
        bound = f"at least {lows[row]:.4g}" if values[row] < lows[row] else f"at most {highs[row]:.4g}"
        fact = (
            f"Column {self.columns.get(variable, variable)!r} gives {variable} = {values[row]:.4g} "
            f"{quantity.default_unit} at {self.grid.format(self.times[rows[:1]])[0]}, but {reason}: expected {bound} "
            f"(rows affected: {rows.size})."
        )
        if rows.size > self.faulty_share * np.count_nonzero(~np.isnan(values)):
            remedy = f"Declare its unit, one of {quoted(quantity.units, most=None)}, or make faulty readings null."
            raise InputError("impossible_weather", f"{fact} {remedy}")
        self.faults.append(f"{fact} Treated as missing{f', as is {partner} there' if partner else ''}.")
        for faulty in (variable, partner or variable):
            self.weather[faulty][rows] = np.nan
