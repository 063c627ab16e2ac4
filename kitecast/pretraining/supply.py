"""Generated output of solar and wind plants, and series with no daily habits at all."""

import numpy as np

from kitecast.pretraining.sampler import Sampler, sigmoid, standardise
from kitecast.pretraining.weather import Weather
from kitecast.types import Floats


def draw_solar(sampler: Sampler, weather: Weather) -> Floats:
    """Return the output of solar plants as a share of their capacity."""
    # The clouds over a plant differ from those that the weather describes, and most when the sky is broken.
    cloud = weather.cloud.clip(1e-3, 1 - 1e-3)
    local = sampler.noise(sampler.log_uniform(0.5, 5)) + sampler.uniform(0, 0.8) * sampler.normal(daily=True)
    mismatch = sampler.uniform(0.1, 1.8)
    cloud = sigmoid((1 + mismatch / 3) * np.log(cloud / (1 - cloud)) + mismatch * (local + sampler.uniform(0, 0.8)))
    flicker = sampler.uniform(0.05, 0.6) * (cloud * (1.2 - cloud) + 0.02) * sampler.white()
    clearness = np.minimum((1 - sampler.uniform(0.75, 0.95) * cloud) * np.exp(flicker), 1.1)
    # Tilt, orientation and tracking change the shape of a clear day.
    facing = 1 + sampler.normal(0.2).clip(-0.6, 0.6) * np.sin((sampler.hour - 12.3) * (np.pi / 12))
    peak = weather.clear_sky.max((1, 2), keepdims=True)
    clear = (weather.clear_sky / peak) ** sampler.uniform(0.6, 1.5) * facing
    output = clear * clearness * (1 - 0.004 * (weather.temperature - 15))
    return np.asarray(np.minimum(output, sampler.uniform(0.7, 1.6)) * _availability(sampler))


def draw_wind(sampler: Sampler, weather: Weather) -> Floats:
    """Return the output of wind farms as a share of their capacity."""
    speed = weather.wind * np.exp(sampler.log_uniform(0.06, 0.3) * sampler.noise(sampler.log_uniform(1, 10)))
    curve = sigmoid((speed - sampler.uniform(5, 10)) / sampler.uniform(1, 2.2))
    return np.asarray(np.maximum(curve - 0.04, 0) * _availability(sampler))


def draw_unscheduled(sampler: Sampler, weather: Weather) -> Floats:
    """Return series that wander, trend, follow the weather or drain like a river, with a deviation of about one."""
    wander = sampler.noise(sampler.log_uniform(3, 1000), sampler.log_uniform(0.1, 20))
    trend = sampler.normal(0.03) * sampler.chance(0.5) * (sampler.day + sampler.hour / 24)
    river = sampler.lag(sampler.lag(weather.rain, sampler.log_uniform(2, 20)), sampler.log_uniform(10, 120))
    drying = weather.irradiance * (weather.temperature + 20) + sampler.uniform(0, 3) * weather.wind * (
        1 - weather.humidity
    )
    kind = sampler.uniform()
    driven = np.where(kind < 0.3, river, np.where(kind < 0.6, drying, weather.temperature))
    series = np.where(
        sampler.chance(0.6), standardise(driven) + sampler.log_uniform(0.03, 0.6) * wander, wander + trend
    )
    series = series + sampler.log_uniform(0.005, 0.5) * sampler.white()
    return np.where(sampler.chance(0.2), np.exp(0.6 * series.clip(-5, 5)), series)


def _availability(sampler: Sampler) -> Floats:
    """Return the share of each plant that is running on each day."""
    outage = sampler.period(sampler.uniform(0, sampler.days), sampler.log_uniform(1, 30))
    outage = outage * sampler.chance(0.2) * np.minimum(sampler.uniform(0.1, 1.2), 1)
    return np.asarray((1 - outage) * np.exp(sampler.uniform(0, 0.06) * sampler.daily_noise(10)))
