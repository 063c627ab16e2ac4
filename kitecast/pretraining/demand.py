"""Generated demand, from a region's smooth load to the spiky load of one small site."""

import numpy as np

from kitecast.pretraining.calendars import Calendars
from kitecast.pretraining.sampler import Sampler, sigmoid, soft_hinge
from kitecast.pretraining.weather import Weather
from kitecast.types import Floats, Mask

DAY_START_HOUR = 3
"""One day's habits last until this hour of the next."""


def draw_demand(sampler: Sampler, calendars: Calendars, weather: Weather) -> tuple[Floats, Mask]:
    """Return loads that vary by about one over a day, and a mask of the regions that the weather hardly moves."""
    region = sampler.chance(0.5)
    building = ~region & sampler.chance(0.65)
    # Roughness runs from 0 for millions of customers to 1 for a single one.
    roughness = np.where(region, sampler.uniform(0, 0.25), sampler.uniform(0.15, 0.9))
    variability = 0.012 * 16**roughness
    rest = _rest(sampler, calendars, building)
    changes = [_change(sampler) for _ in range(2)]
    # In a lockdown or a shutdown, every day becomes like a day of rest, or quieter still. A reopening is the reverse.
    shutdown = np.where(sampler.chance(0.75), changes[0], 1 - changes[0]) * changes[0].any(1, keepdims=True)
    shutdown = shutdown * sampler.chance(0.7) * np.minimum(sampler.uniform(0.4, 1.4), 1)
    rest = rest + shutdown * (sampler.uniform(0.9, 1.3) - rest)
    activity = _activity(sampler, calendars, rest, changes, building, variability)

    base = np.where(building, sampler.log_uniform(0.15, 1.5), sampler.log_uniform(0.5, 3))
    level = base * (1 - sampler.uniform(0, 0.1) * rest)
    for change in changes:
        level = level * np.exp((sampler.normal(0.08) - 0.01) * change)
    level = level * (1 - sampler.uniform(0, 0.2) * sampler.persist(shutdown, 4) / 3)
    load: Floats = sampler.lag(level, sampler.log_uniform(1, 8)) + activity
    sensitivity = np.where(region, sampler.log_uniform(0.6, 3), sampler.log_uniform(0.1, 1.3))
    mild = region & sampler.chance(0.35)
    sensitivity = np.where(mild, sampler.log_uniform(0.05, 0.6), sensitivity)
    load += sensitivity * _weather_response(sampler, weather, activity, building)
    load = _add_noise(sampler, load, base, variability, roughness)
    return load + _machines(sampler, activity, roughness), mild


def _rest(sampler: Sampler, calendars: Calendars, building: Mask) -> Floats:
    """Return how much of a day of rest each day is: 0 for a workday, and 1 for a Sunday."""
    weekday, holiday = calendars.column("weekday"), calendars.column("holiday")
    saturday = np.where(building & sampler.chance(0.6), 1, sampler.uniform(0.3, 1))
    rest = calendars.column("day_off") * np.where(weekday == 5, saturday, 1)
    # Some sites rest on other days of the week than the calendar says.
    own_week = ((weekday + np.floor(sampler.uniform(0, 7))) % 7 < np.floor(sampler.uniform(1, 3.3))).astype(np.float32)
    weekend = (weekday >= 5) * rest
    observed = sampler.chance(0.85, daily=True) * sampler.uniform(0.6, 1.25, daily=True)
    observed = np.where(building, (observed > 0) * 1.0, observed).astype(np.float32)
    rest = np.where(holiday > 0, np.maximum(observed, weekend), rest)
    rest = np.where(sampler.chance(0.08), np.maximum(own_week, holiday * observed), rest)

    partly = sampler.uniform(0, 0.6) * calendars.column("bridge_day") + sampler.uniform(0, 0.12) * (weekday == 4)
    near_holiday = calendars.column("before_holiday") ** 3 + calendars.column("after_holiday") ** 3
    year_end, festival = calendars.column("year_end"), calendars.column("festival")
    partly += sampler.uniform(0, 0.15) * near_holiday
    partly += sampler.uniform(0.1, 0.9) * year_end + sampler.uniform() * festival
    # Closures, such as school holidays, are in no calendar. Most begin on a weekend and last whole weeks.
    for _ in range(2):
        saturdays = 7 * np.floor(sampler.uniform(-1, sampler.days / 7)) + 4.5 - weekday[:, :1]
        weeks = sampler.chance(0.7)
        start = np.where(weeks, saturdays, sampler.uniform(0, sampler.days))
        length = np.where(weeks, 7 * np.floor(sampler.log_uniform(1, 4) ** 1.5), sampler.log_uniform(1, 14))
        depth = sampler.chance(0.04 + 0.36 * building.astype(np.float32)) * np.minimum(sampler.uniform(0.4, 1.3), 1)
        partly += depth * sampler.period(start, length)
    odd_day = sampler.chance(0.003 + sampler.uniform(0, 0.04) * building, daily=True)
    partly += odd_day * sampler.uniform(0.4, 1.2, daily=True)
    rest = rest + np.maximum(1 - rest, 0) * np.minimum(partly, 1)
    return np.asarray(rest * np.where(sampler.chance(0.12), sampler.uniform(0, 0.2), 1))


def _change(sampler: Sampler) -> Floats:
    """Return the weight on each day of a change in how the site is used, which may take weeks to set in."""
    ramp = np.where(sampler.chance(0.3), 1e-3, sampler.log_uniform(1, 40))
    period = sampler.period(sampler.uniform(0.25, 0.8) * sampler.days, sampler.log_uniform(8, 600), ramp)
    return period * sampler.chance(0.4)


def _activity(
    sampler: Sampler, calendars: Calendars, rest: Floats, changes: list[Floats], building: Mask, variability: Floats
) -> Floats:
    """Return the load that follows the clock: the working day, plus bumps in the morning, evening and elsewhere."""
    weekday = calendars.column("weekday")[..., 0].astype(int)
    quirks = np.where(building, sampler.log_uniform(0.02, 0.2), sampler.log_uniform(0.005, 0.06))
    unusual = sampler.chance(0.12)

    def vary(on_rest_days: Floats, scale: float) -> Floats:
        """Return a parameter's departure on each day, by kind of day, weekday, lasting change and chance."""
        by_weekday = sampler.rng.standard_normal((sampler.count, 7), np.float32) ** 3 / 2
        result = quirks * np.take_along_axis(by_weekday, weekday, 1)[..., None]
        result += sum(sampler.normal(0.22) * change for change in changes)
        chance = sampler.normal(daily=True) * np.exp(sampler.normal(0.5, daily=True))
        result += variability * (0.6 * chance + sampler.daily_noise(sampler.log_uniform(2, 30)))
        return np.asarray(on_rest_days * rest + scale * result)

    def either(for_building: Floats, otherwise: Floats) -> Floats:
        return np.where(building, for_building, otherwise)

    sharpness = either(sampler.log_uniform(0.1, 1), sampler.uniform(0.6, 1.6))
    late = either(sampler.normal(0.7), sampler.uniform(0, 2.5))
    drop = either(np.minimum(sampler.uniform(0.5, 1.5), 1), sampler.uniform(0.05, 0.95) ** 1.5)
    opening = either(sampler.uniform(4.5, 9.5), sampler.uniform(5.3, 8)) + vary(late, 2)
    closing = either(sampler.uniform(14, 22), sampler.uniform(18, 24)) + vary(sampler.normal(0.7), 3)
    hour = sampler.hour + DAY_START_HOUR
    shape = sigmoid((hour - opening) / sharpness) * sigmoid((closing - hour) / (sharpness * sampler.uniform(1, 2)))
    gain = np.maximum(1 - drop * rest, 0.03) * np.exp(vary(sampler.normal(0.02), 0.7))
    gain *= np.exp(sampler.log_uniform(0.03, 0.6) * sampler.persist(sampler.daily_noise(3), 40) / 2.5)
    activity = shape * gain * np.where(unusual, sampler.uniform(-0.3, 0.6), sampler.uniform(0.5, 1))

    for earliest, latest, low, high in (
        (7, 11, -0.1, 0.4),
        (17, 21.5, -0.05, 0.6),
        (11, 16, -0.3, 0.35),
        (5, 25, -0.1, 0.2),
    ):
        centre = np.where(unusual, sampler.uniform(5, 25), sampler.uniform(earliest, latest))
        centre = centre + vary(late * (latest < 12) + sampler.normal(0.3), 2) + sampler.normal(0.01) * sampler.day
        distance = ((hour - centre) / sampler.log_uniform(1.2, 5)) ** 2
        bump = 1 / (1 + distance * (1 + distance * sampler.log_uniform(0.3, 10))) ** 2
        kept = np.maximum(1 - either(drop, sampler.normal(0.4) + 0.1) * rest, 0)
        activity += bump * (kept * sampler.uniform(low, high) * (1 + unusual) * (1 + vary(sampler.normal(0.1), 2)))
    shift = DAY_START_HOUR * sampler.steps_per_day // 24
    return np.asarray(np.roll(activity.reshape(sampler.count, -1), shift, 1).reshape(sampler.shape))


def _weather_response(sampler: Sampler, weather: Weather, activity: Floats, building: Mask) -> Floats:
    """Return the load of heating, cooling and lighting, which is greater while the site is busy."""
    felt = weather.temperature + sampler.uniform(0, 3) * weather.irradiance
    felt += sampler.uniform(0, 4) * (weather.humidity - 0.6) - sampler.uniform(0, 0.25) * weather.wind
    inertia = sampler.uniform(0.1, 0.65)
    felt = (1 - inertia) * sampler.lag(felt, sampler.log_uniform(0.3, 3)) + inertia * sampler.lag(
        felt, sampler.log_uniform(6, 40)
    )
    comfort, width = sampler.uniform(11, 18), sampler.uniform(2, 7)
    heating = sampler.chance(0.8) * sampler.log_uniform(0.006, 0.09) * soft_hinge(comfort - felt, width)
    cooling = (
        sampler.chance(0.8)
        * sampler.log_uniform(0.015, 0.22)
        * soft_hinge(felt - comfort - sampler.uniform(1, 8), width)
    )

    coupling = np.where(building, sampler.uniform(0.3, 1), sampler.uniform(0, 0.6))
    busy = 1 - coupling + coupling * np.maximum(activity, 0)
    # Heating has hours of its own, such as the warm-up before the day begins.
    peak = np.cos((sampler.hour - 7 - sampler.normal(1.2)) * (np.pi / 6))
    heating = heating * (1 + sampler.uniform(0, 0.4) * peak)
    lighting = sampler.uniform(0, 0.2) * np.maximum(activity, 0) / (1 + sampler.log_uniform(4, 40) * weather.irradiance)
    drift = np.exp(sampler.uniform(0, 0.2) * sampler.daily_noise(15))
    return np.asarray((heating + cooling) * busy * drift + lighting)


def _add_noise(sampler: Sampler, load: Floats, base: Floats, variability: Floats, roughness: Floats) -> Floats:
    """Return the load with noise over minutes, hours, days and weeks, and noise that recurs at the same hours."""
    hourly = sampler.noise(sampler.log_uniform(1, 14), sampler.log_uniform(0.1, 1.5) * (1 - roughness))
    recurring = sampler.persist(
        sampler.noise(sampler.log_uniform(0.5, 3), 0.7 * (1 - roughness)), sampler.log_uniform(1, 20)
    )
    quick = sampler.log_uniform(0.4, 1.5) * hourly + sampler.log_uniform(0.1, 1) * (roughness + 0.1) * sampler.white()
    quick *= np.exp(sampler.uniform(0, 0.8) * roughness * sampler.noise(sampler.log_uniform(2, 40)))
    size = np.maximum(load - sampler.uniform(0, 1) * base, 0.15) ** sampler.uniform(0.4, 1)
    load = load + variability * size * (quick + sampler.log_uniform(0.3, 1.3) * recurring)
    slow = sampler.noise(sampler.log_uniform(50, 1500), sampler.log_uniform(2, 100))
    # Most days shift the level a little and a few shift it a lot. Each shift fades over days or weeks.
    shocks = sampler.normal(daily=True) * np.exp(sampler.normal(0.6, daily=True))
    shifts = sampler.lag(sampler.persist(shocks, sampler.log_uniform(1.5, 12)), sampler.log_uniform(4, 16))
    load = load + sampler.log_uniform(0.3, 2) * np.minimum(variability, 0.025) * size * shifts
    return np.asarray(load * np.exp(sampler.log_uniform(0.01, 0.1) * slow))


def _machines(sampler: Sampler, activity: Floats, roughness: Floats) -> Floats:
    """Return the load of equipment that switches on and off, more often while the site is busy."""
    urge = sampler.noise(sampler.log_uniform(0.2, 8)) + sampler.uniform(0, 1.5) * (activity - 0.5)
    running = np.clip((urge - sampler.uniform(0.5, 2.5)) * sampler.log_uniform(0.7, 10), 0, 1)
    return np.asarray(running * (sampler.chance(roughness**2) * sampler.log_uniform(0.15, 4)))
