"""Generated weather: fronts, clouds, sunshine, wind and rain that agree with each other."""

from typing import NamedTuple

import numpy as np

from kitecast.pretraining.sampler import Sampler, sigmoid
from kitecast.types import Floats


class Weather(NamedTuple):
    """Each field is [series, day, step of the day]."""

    temperature: Floats
    """In degrees Celsius."""
    cloud: Floats
    """From 0 to 1."""
    clear_sky: Floats
    """The irradiance without cloud, which is 1 with the sun overhead."""
    irradiance: Floats
    wind: Floats
    """In metres a second."""
    humidity: Floats
    """From 0 to 1."""
    rain: Floats


def draw_weather(sampler: Sampler, year_fraction: Floats) -> Weather:
    latitude = np.radians(sampler.uniform(10, 62)) * (1 - 2 * sampler.chance(0.2).astype(np.float32))
    declination = -0.409 * np.cos(2 * np.pi * (year_fraction + 0.03))
    solar_hour = sampler.hour - 12.3 - sampler.normal(0.7)
    height = np.sin(latitude) * np.sin(declination)
    height = height + np.cos(latitude) * np.cos(declination) * np.cos(solar_hour * (np.pi / 12))
    clear_sky = np.maximum(height, 0) ** 1.15

    fronts = sampler.noise(sampler.log_uniform(20, 120), sampler.log_uniform(3, 14))
    fronts = fronts * np.exp(sampler.uniform(0, 0.45) * sampler.noise(100, 24))
    overcast = sampler.noise(sampler.log_uniform(5, 30), sampler.log_uniform(0.5, 3))
    cloud = sigmoid(sampler.uniform(-2.5, 1.5) + sampler.uniform(1, 2.8) * overcast + sampler.normal(0.5) * fronts)
    irradiance = clear_sky * (1 - sampler.uniform(0.65, 0.92) * cloud * np.sqrt(cloud))

    season = -np.cos(2 * np.pi * (year_fraction - 0.05)) * latitude * sampler.uniform(6, 20)
    afternoon = (solar_hour - sampler.uniform(2, 3.5)) * (np.pi / 12)
    cycle = np.cos(afternoon) + 0.2 * np.cos(2 * afternoon + 0.5)
    cycle = (
        cycle * sampler.uniform(2, 8) * (1 - 0.75 * sampler.lag(cloud, 4)) * (0.5 + clear_sky.max(2, keepdims=True) / 2)
    )
    local = sampler.noise(sampler.log_uniform(3, 12), 1.0)
    temperature = 31 - 22 * np.abs(latitude) + sampler.normal(3) + season + cycle
    temperature += sampler.log_uniform(1, 5) * (1 - season / 30) * fronts + sampler.uniform(0.3, 1.2) * local

    gusts = sampler.noise(sampler.log_uniform(8, 40), sampler.log_uniform(0.5, 4))
    wind = sampler.uniform(3, 8) * np.maximum(1 + 0.25 * gusts + sampler.uniform(0, 0.02) * cycle, 0.1) ** 2
    humidity = sigmoid(sampler.normal(0.7) + 1.5 * cloud - 0.2 * cycle + 0.4 * sampler.noise(30, 2))
    rain = np.maximum(overcast + 0.5 * local - sampler.uniform(1, 2), 0) ** 2
    return Weather(temperature, cloud, clear_sky, irradiance, wind, humidity, rain)
