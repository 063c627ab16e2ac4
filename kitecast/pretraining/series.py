"""Whole generated series: a site's target as its meter records it, and the covariates as a user supplies them."""

from typing import NamedTuple

import numpy as np

from kitecast.pretraining.calendars import draw_calendars
from kitecast.pretraining.demand import draw_demand
from kitecast.pretraining.sampler import Sampler, standardise
from kitecast.pretraining.supply import draw_solar, draw_unscheduled, draw_wind
from kitecast.pretraining.weather import Weather, draw_weather
from kitecast.types import Floats

WARM_UP_DAYS = 4
SITE_SHARES = {"demand": 0.6, "net load": 0.17, "solar": 0.12, "wind": 0.04, "unscheduled": 0.07}
COVARIATES = 8


class Series(NamedTuple):
    target: Floats
    """[series, step], with NaN in gaps."""
    covariates: Floats
    """[series, COVARIATES, step], standardised. Those that matter most tend to come first."""
    calendar: Floats
    """[series, day, COLUMNS]."""
    forecast_error: Floats
    """[series, 1, 1], how wrong the covariates are after an origin, in standard deviations."""


def generate(rng: np.random.Generator, count: int, days: int, steps_per_day: int) -> Series:
    """Return `count` series that begin at midnight, with each kind of site in its share."""
    # Steps of over an hour are averaged from finer ones, as a meter would do it.
    merged = 1 if steps_per_day >= 24 else 24 // steps_per_day
    sizes = rng.multinomial(count, list(SITE_SHARES.values()))
    parts = [
        _generate_kind(Sampler(rng, size, days + WARM_UP_DAYS, steps_per_day * merged), kind)
        for kind, size in zip(SITE_SHARES, sizes, strict=True)
        if size
    ]
    target, covariates, calendar, errors = (np.concatenate(tables) for tables in zip(*parts, strict=True))
    if merged > 1:
        target = np.ma.masked_invalid(target.reshape(count, -1, merged)).mean(2).astype(np.float32).filled(np.nan)
        covariates = covariates.reshape(count, COVARIATES, -1, merged).mean(3)
    start = WARM_UP_DAYS * steps_per_day
    return Series(target[:, start:], covariates[..., start:], calendar[:, WARM_UP_DAYS:], errors)


def _generate_kind(sampler: Sampler, kind: str) -> Series:
    calendars = draw_calendars(sampler)
    weather = draw_weather(sampler, calendars.column("year_fraction"))
    relevance, errors = {"temperature": 3.0}, sampler.chance(0.35) * sampler.uniform(0.1, 0.85) ** 2
    if kind == "solar":
        target, relevance = draw_solar(sampler, weather), {"irradiance": 5.0, "cloud": 2.0, "temperature": 2.0}
    elif kind == "wind":
        target, relevance = draw_wind(sampler, weather), {"wind": 5.0}
    elif kind == "unscheduled":
        target, relevance = draw_unscheduled(sampler, weather), {"temperature": 2.0, "rain": 2.0, "irradiance": 2.0}
    else:
        target, mild = draw_demand(sampler, calendars, weather)
        # Where the weather matters little, nobody pays for a good forecast of it.
        errors = np.where(mild & sampler.chance(0.65 * (kind == "demand")), sampler.uniform(0.3, 1.2), errors)
    if kind == "net load":
        target = target - sampler.chance(0.8) * sampler.log_uniform(0.2, 4) * draw_solar(sampler, weather)
        target = target - sampler.chance(0.45) * sampler.log_uniform(0.3, 6) * draw_wind(sampler, weather)
        relevance = {"irradiance": 3.0, "wind": 2.5, "temperature": 2.0}

    # The other covariate stands for a production plan, a price or a flag. At some sites it drives the target.
    other = sampler.noise(sampler.log_uniform(3, 200), 1.0)
    other = np.where(sampler.chance(0.4), (other > sampler.uniform(0, 1.5)).astype(np.float32), other)
    driven = sampler.chance(0.08 * (kind != "solar"))
    target = target + driven * sampler.normal(0.7) * target.std((1, 2), keepdims=True) * other
    columns = _reported(sampler, weather) | {"other": other}
    rank = np.array([relevance.get(name, 0) for name in columns]) + sampler.rng.gumbel(
        0, 0.6, (sampler.count, COVARIATES)
    )
    rank[:, -1] += 4 * driven[:, 0, 0]
    covariates = np.stack([standardise(column).reshape(sampler.count, -1) for column in columns.values()], 1)
    covariates = covariates[np.arange(sampler.count)[:, None], np.argsort(-rank)]

    target = _metered(sampler, target).reshape(sampler.count, -1)
    # Some sites are stamped in a distant time zone, so nothing happens at the usual hour.
    for row in np.flatnonzero(sampler.chance(0.08)):
        shift = sampler.rng.integers(-sampler.steps_per_day // 2, sampler.steps_per_day // 2)
        target[row], covariates[row] = np.roll(target[row], shift), np.roll(covariates[row], shift, 1)
    return Series(target, covariates, calendars.told, errors)


def _reported(sampler: Sampler, weather: Weather) -> dict[str, Floats]:
    """Return the weather as a distant station or a model reports it. Some sites have only daily values."""
    error = sampler.log_uniform(0.2, 1.8)
    first, second = sampler.noise(sampler.log_uniform(1, 12)), sampler.noise(sampler.log_uniform(2, 30), 1.0)
    temperature = weather.temperature + error * (0.5 * first + 0.7 * second)
    columns = {
        "temperature": temperature,
        "second temperature": weather.temperature + 2 * second[::-1] + 6 * sampler.uniform() * (weather.humidity - 1),
        "irradiance": weather.irradiance
        + 0.15 * error * second * (weather.clear_sky - weather.irradiance).clip(0, 0.3),
        "cloud": (weather.cloud + 0.2 * error * first[:, ::-1]).clip(0, 1),
        "wind": weather.wind * np.exp(0.12 * error * second[:, ::-1]),
        "humidity": weather.humidity + 0.03 * error * first,
        "rain": weather.rain,
    }
    daily = sampler.chance(0.1)[:, 0, 0]
    extremes = {"temperature": temperature[daily].max(2), "second temperature": temperature[daily].min(2)}
    for name, column in columns.items():
        columns[name] = column.copy()
        columns[name][daily] = extremes.get(name, column[daily].mean(2))[..., None]
    return columns


def _metered(sampler: Sampler, target: Floats) -> Floats:
    """Return the target with coarse rounding, wild readings, drops to zero and gaps."""
    deviation = target.std((1, 2), keepdims=True) + 1e-6
    resolution = deviation * sampler.log_uniform(0.01, 0.3)
    target = np.where(sampler.chance(0.12), np.round(target / resolution) * resolution, target)
    wild = sampler.events(sampler.chance(0.1) * sampler.log_uniform(2e-4, 3e-3))
    target = np.where(wild, (target + sampler.normal(5) * deviation) * sampler.chance(0.6), target)

    time = sampler.day + sampler.hour / 24
    for filler, share, longest_days in ((0.0, 0.04, 1), (np.nan, 0.2, 7), (np.nan, 0.2, 2)):
        start = sampler.uniform(0, sampler.days)
        length = sampler.chance(share) * sampler.log_uniform(0.05, longest_days)
        target[(start <= time) & (time < start + length)] = filler
    target[sampler.events(sampler.chance(0.1) * sampler.log_uniform(1e-3, 0.1))] = np.nan
    return target
