"""The weather of a site that has no station, from the stations around it."""

from collections.abc import Sequence

import numpy as np
from pydantic import Field

from kitecast.domains.et0.weather import HUMIDITY, QUANTITIES, TEMPERATURE, Elevation, Latitude, Variable
from kitecast.types import Floats, Record

EARTH_RADIUS_KM = 6371
NEAREST_KM = 0.1
# The change per metre of height. Other variables are taken not to change with height unless the stations show it.
USUAL_LAPSE: dict[Variable, float] = {
    "tmax": -0.0065,
    "tmin": -0.0065,
    "tmean": -0.0065,
    "tdew": -0.002,
    "pressure": -0.011,
}
# If the stations' heights spread this much, their slope and the usual lapse rate get equal weight.
TRUSTED_SPREAD_M = 100


class Place(Record):
    latitude: Latitude
    longitude: float = Field(ge=-180, le=180)
    elevation: Elevation
    """The height above sea level, in metres."""

    def distance_km(self, other: "Place") -> float:
        here, there, east = np.radians([self.latitude, other.latitude, other.longitude - self.longitude])
        haversine = np.sin((there - here) / 2) ** 2 + np.cos(here) * np.cos(there) * np.sin(east / 2) ** 2
        return float(2 * EARTH_RADIUS_KM * np.arcsin(np.sqrt(min(haversine, 1))))


def combine_stations(site: Place, stations: Sequence[Place], variable: Variable, values: Floats) -> Floats:
    """Regress each row of `values` [time, station] on elevation, weighted by 1 / distance², and read it at the site.

    The slope is drawn toward the usual lapse rate, or two stations at nearly one height would turn a small
    difference into a wild one. A row is NaN only when no station reported.
    """
    closeness = np.array([max(site.distance_km(station), NEAREST_KM) ** -2 for station in stations])
    weights = np.where(np.isnan(values), 0, closeness)
    total = weights.sum(axis=1, keepdims=True)
    weights /= np.where(total > 0, total, np.nan)

    def mean(terms: Floats) -> Floats:
        return np.asarray((weights * np.nan_to_num(terms)).sum(axis=1, keepdims=True))

    above_site = np.array([station.elevation - site.elevation for station in stations])
    height = above_site - mean(above_site)
    prior = TRUSTED_SPREAD_M**2
    slope = (mean(height * values) + prior * USUAL_LAPSE.get(variable, 0)) / (mean(height**2) + prior)
    at_site = (mean(values) - slope * mean(above_site))[:, 0]
    if QUANTITIES[variable] is TEMPERATURE:
        return at_site
    return np.clip(at_site, 0, 100 if QUANTITIES[variable] is HUMIDITY else np.inf)
