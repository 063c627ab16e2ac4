"""The files that the guides in docs/ download. All are made up, and the same on every call."""

from collections.abc import Callable

import numpy as np
import orjson
import pandas as pd

from app.examples import generated_future, generated_load, red_noise

NIGHT_HOURS = 6


def _last_night() -> pd.DataFrame:
    """Return the readings that follow example.csv."""
    return generated_load(NIGHT_HOURS).tail(NIGHT_HOURS)


def _weather_forecast() -> bytes:
    """Return a weather forecast for two days, as issued on the morning after example.csv ends."""
    return orjson.dumps({"issued_at": "2026-01-01T05:00:00"} | generated_future(48))


def _zones() -> pd.DataFrame:
    """Return a wide table, with a column of load for each zone."""
    town = generated_load().set_index("timestamp")["load"]
    return pd.DataFrame({"north": 0.6 * town, "south": 0.4 * town + 50}).round(1).reset_index()


def _station() -> pd.DataFrame:
    """Return daily weather at 40 degrees north, with wind in km/h."""
    days = pd.date_range("2021-01-01", "2026-06-30")
    random, day_of_year = np.random.default_rng(3), days.day_of_year.to_numpy()
    warmth, sun = (np.cos(2 * np.pi * (day_of_year - peak) / 365) for peak in (200, 172))
    cloud = 1 / (1 + np.exp(-red_noise(random, len(days), 2)))
    mean, swing = 14 + 11 * warmth + 2.5 * red_noise(random, len(days), 4), 8 - 5 * cloud
    weather = {
        "tmax": mean + swing,
        "tmin": mean - swing,
        "rh_max": 70 + 28 * cloud,
        "rh_min": 20 + 45 * cloud,
        "wind": 8 * np.exp(0.3 * red_noise(random, len(days), 2)),
        "solar_radiation": (27.5 + 14 * sun) * (0.75 - 0.45 * cloud),
        "precipitation": np.where(cloud > 0.65, random.exponential(7, len(days)), 0),
    }
    return pd.DataFrame(weather, days).round(1).reset_index(names="timestamp")


def _river() -> pd.DataFrame:
    """Return a river's discharge in m3/s: the station's rain minus evaporation, through a fast and a slow reservoir."""
    weather = _station()
    tmean = (weather["tmax"] + weather["tmin"]) / 2
    runoff = weather["precipitation"] * (0.9 - tmean / 50)
    quick, slow = (runoff.shift(fill_value=0).ewm(halflife=days, adjust=False).mean() for days in (1, 30))
    river = {"discharge": 2 + 6 * quick + 5 * slow, "precipitation": weather["precipitation"], "tmean": tmean}
    return weather[["timestamp"]].assign(**river).round(dict.fromkeys(river, 1))


def _steppe() -> pd.DataFrame:
    """Return monthly NDVI, which follows the season and the rain of the months before."""
    months = pd.date_range("2002-01-01", "2026-04-01", freq="MS")
    random, month = np.random.default_rng(4), months.month.to_numpy()
    summer, wetness = np.exp(-(((month - 7.3) / 2) ** 2)), red_noise(random, len(months), 5)
    steppe = {
        "ndvi": 0.13 + summer * (0.33 + 0.08 * np.roll(wetness, 1)) + random.normal(0, 0.01, len(months)),
        "tmean": 3 + 18 * np.cos(2 * np.pi * (month - 7) / 12) + random.normal(0, 1.2, len(months)),
        "precipitation": (3 + 70 * summer) * np.exp(0.35 * wetness),
    }
    rounded = pd.DataFrame(steppe, months).round({"ndvi": 3, "tmean": 1, "precipitation": 1})
    return rounded.reset_index(names="timestamp")


def _as_csv(table: Callable[[], pd.DataFrame]) -> Callable[[], bytes]:
    return lambda: table().to_csv(index=False).encode()


FILES: dict[str, Callable[[], bytes]] = {
    "last-night.csv": _as_csv(_last_night),
    "weather-forecast.json": _weather_forecast,
    "zones.csv": _as_csv(_zones),
    "station.csv": _as_csv(_station),
    "river.csv": _as_csv(_river),
    "steppe.csv": _as_csv(_steppe),
}
