from typing import Self

from kitecast.domains.et0.derive import Et0, Method, Sensor
from kitecast.domains.et0.weather import Variable, WeatherMap
from kitecast.domains.tables import DAILY, NumberTable, to_json
from kitecast.series.options import Duration, Zone
from kitecast.types import Record

EXAMPLE = {
    "station": {"latitude": 50.8, "elevation": 100, "wind_height": 10},
    "weather": {
        "timestamp": ["2025-07-06"],
        "tmax": [21.5],
        "tmin": [12.3],
        "rh_max": [84],
        "rh_min": [63],
        "wind_speed": [2.778],
        "sunshine_hours": [9.25],
    },
}


class Et0Request(WeatherMap):
    weather: NumberTable
    """The station's readings. A column with a variable's name and default unit needs no entry in `variables`."""
    step: Duration = "P1D"
    """The time between rows. Use P1M for monthly means of daily values, and PT3H or less for a logger's readings."""
    timezone: Zone | None = None
    """The IANA time zone in which a logger's readings are grouped into days."""


class Et0Reply(Record):
    timestamp: list[str]
    et0: list[float | None]
    """The reference evapotranspiration in mm/day."""
    method: list[Method]
    estimated: list[list[Sensor]]
    """For each day, the inputs that had no reading."""
    weather: dict[Variable, list[float | None]]
    """The daily weather as it was read, in default units."""
    warnings: list[str]

    @classmethod
    def of(cls, days: Et0, rows: slice = slice(None)) -> Self:
        return cls(
            timestamp=DAILY.format(days.times[rows]),
            et0=to_json(days.et0[rows], 3),
            method=days.methods()[rows],
            estimated=days.estimated()[rows],
            weather={variable: to_json(values[rows], 3) for variable, values in days.weather.items()},
            warnings=days.warnings(),
        )
