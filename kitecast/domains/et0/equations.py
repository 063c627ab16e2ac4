"""The equations of FAO-56 (Allen et al., 1998), taken from refet where it has them.

The numbers in parentheses and in comments are the equations' numbers in FAO-56.
"""

from dataclasses import dataclass

import numpy as np
from refet import calcs

from kitecast.domains.et0.weather import Station, Variable, Weather
from kitecast.series.grid import day_of_year
from kitecast.types import Floats, Times


@dataclass(frozen=True)
class Sun:
    """The solar quantities that depend only on the date and the latitude. Both are 0 in the polar night."""

    radiation: Floats
    """The radiation at the top of the atmosphere, in MJ/m2/day (21)."""
    daylight_hours: Floats

    @classmethod
    def on(cls, days: Times, latitude: float) -> "Sun":
        day = day_of_year(days) + 1
        sunset = calcs.sunset_hour_angle(np.radians(latitude), calcs.declination(day))
        return cls(np.maximum(calcs.ra_daily(np.radians(latitude), day), 0), 24 / np.pi * sunset)


@dataclass(frozen=True)
class Air:
    """The weather inputs of the Penman-Monteith equation, with NaN where no sensor gave one."""

    tmax: Floats
    tmin: Floats
    vapour_pressure: Floats
    wind_2m: Floats
    radiation: Floats
    pressure: Floats

    @classmethod
    def measured(cls, weather: Weather, station: Station, sun: Sun) -> "Air":
        """Return the measured inputs, using the best form of humidity and of radiation that each day has."""

        def get(variable: Variable) -> Floats:
            return weather.get(variable, np.full(len(sun.radiation), np.nan))

        def share(variable: Variable) -> Floats:
            return np.minimum(get(variable) / 100, 1)

        warm, cold = saturation(get("tmax")), saturation(get("tmin"))
        sunny_share = np.minimum(get("sunshine_hours") / np.maximum(sun.daylight_hours, 1e-9), 1)
        return cls(
            tmax=get("tmax"),
            tmin=get("tmin"),
            vapour_pressure=first_known(
                get("vapour_pressure"),
                saturation(get("tdew")),  # 14
                (cold * share("rh_max") + warm * share("rh_min")) / 2,  # 17
                cold * share("rh_max"),  # 18
                (cold + warm) / 2 * share("rh_mean"),  # 19
            ),
            wind_2m=calcs.wind_height_adjust(get("wind_speed"), station.wind_height or np.nan),  # 47
            radiation=first_known(get("solar_radiation"), (0.25 + 0.5 * sunny_share) * sun.radiation),  # 35
            pressure=first_known(get("pressure"), standard_pressure(station.elevation)),
        )

    @property
    def tmean(self) -> Floats:
        return (self.tmax + self.tmin) / 2


def first_known(first: Floats, *others: Floats | float) -> Floats:
    for other in others:
        first = np.where(np.isnan(first), other, first)
    return first


def saturation(temperature: Floats) -> Floats:
    """Return the saturation vapour pressure, in kPa (11)."""
    return np.asarray(calcs.sat_vapor_pressure(temperature))


def dew_point(vapour_pressure: Floats) -> Floats:
    """Return the dew point. This is the inverse of `saturation`."""
    log = np.log(np.maximum(vapour_pressure, 1e-6) / 0.6108)
    return np.asarray(237.3 * log / (17.27 - log))


def standard_pressure(elevation: float) -> float:
    """Return the standard air pressure at an elevation, in kPa (7)."""
    return float(calcs.air_pressure(elevation)[0])


def radiation_index(air: Air, sun: Sun) -> Floats:
    """Return the index that gives solar radiation when it is multiplied by kRs (50).

    It works because clear days have a wide range of temperature.
    """
    return np.asarray(np.sqrt(air.tmax - air.tmin) * sun.radiation)


def clear_sky(sun: Sun, elevation: float) -> Floats:
    """Return the solar radiation under a clear sky (37)."""
    return np.asarray(calcs.rso_simple(sun.radiation, elevation))


def hargreaves(air: Air, sun: Sun) -> Floats:
    """Return ET0 by the Hargreaves equation, in mm/day (52)."""
    return np.maximum(0.0023 * (air.tmean + 17.8) * 0.408 * radiation_index(air, sun), 0)


def penman_monteith(air: Air, sun: Sun, elevation: float, soil_heat: Floats | float = 0) -> Floats:
    """Return ET0 by the Penman-Monteith equation, in mm/day (6). A day of net condensation counts as 0."""
    cloudiness = calcs.fcd_daily(air.radiation, clear_sky(sun, elevation))
    longwave = calcs.rnl_daily(air.tmax, air.tmin, air.vapour_pressure, cloudiness)
    et0 = calcs.etsz(
        rn=calcs.rn_daily(air.radiation, longwave),
        g=soil_heat,
        tmean=air.tmean,
        u2=air.wind_2m,
        vpd=calcs.vpd((saturation(air.tmax) + saturation(air.tmin)) / 2, air.vapour_pressure),
        es_slope=calcs.es_slope(air.tmean),
        psy=0.000665 * air.pressure,
        cn=900,
        cd=0.34,
    )
    return np.asarray(np.maximum(et0, 0))


def monthly_soil_heat(months: Times, tmean: Floats) -> Floats:
    """Return the soil heat flux from the warming since the month before (44), or 0 if that month is not known."""
    follows = np.diff(months.astype("M8[M]")).astype(int) == 1
    return np.insert(np.where(follows, 0.14 * np.nan_to_num(np.diff(tmean)), 0), 0, 0)
