from datetime import date, timedelta

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kitecast.domains.irrigation.crops import CROPS, STAGES, Climate, Crop
from kitecast.domains.irrigation.fields import CropField, FieldWeather, Pump
from kitecast.domains.irrigation.schedule import schedule_irrigation
from kitecast.domains.tables import DAILY

START = date(2025, 7, 1)
# At an ET0 of 5 it uses 5 mm a day, from a root zone of 100 mm, with stress from 50 mm.
FLAT = Crop(kc=(1, 1, 1), stage_days=(10, 10, 200, 10), root_depth_m=1, depletion_fraction=0.5, perennial=True)


def field(name="a", **changes):
    usual = {"area_ha": 2, "crop": FLAT, "planting_date": START - timedelta(50), "available_water_mm_per_m": 100}
    return CropField(name=name, **usual | {"depletion_mm": 38, "efficiency": 0.8} | changes)


def outlook(et0=(5,) * 7, rain=None, observed=0):
    et0 = np.array(et0, float)
    return FieldWeather(
        DAILY.times(np.datetime64(START), len(et0)), et0, 0 * et0 if rain is None else np.array(rain), observed
    )


def schedule(*fields, daily_m3=None, weather=None):
    pumps = {} if daily_m3 is None else {"p": Pump(flow_m3_h=daily_m3, hours_per_day=1)}
    (found,) = schedule_irrigation(fields, pumps, weather or outlook()).values()
    return found


def test_the_crop_curve_follows_its_stages():
    beans = Crop(kc=(0.15, 1.19, 0.35), stage_days=(25, 25, 30, 20), root_depth_m=0.6, depletion_fraction=0.45)
    age = np.array([0, 20, 40, 70, 95, 101])
    assert beans.coefficient(age).round(2).tolist() == [0.15, 0.15, 0.77, 1.19, 0.56, 0.15]
    assert tuple(STAGES[stage] for stage in beans.stage(age)) == STAGES
    assert beans.root_depth(np.array([1, 50, 90])).tolist() == [0.2, 0.6, 0.6]


def test_a_dry_windy_climate_raises_the_coefficient():
    assert CROPS["maize"].adjusted(Climate(wind_speed=4.6, rh_min=44)).kc == pytest.approx((0.3, 1.296, 0.35), abs=1e-3)


def test_a_field_is_refilled_on_the_day_it_would_be_stressed():
    found = schedule(field())
    assert found.delivered_mm[:, 0] == pytest.approx([0, 0, 48 / 0.8, 0, 0, 0, 0])
    assert found.delivered_m3.sum() == pytest.approx(1200)
    assert found.balance.depletion[:, 0] == pytest.approx([43, 48, 5, 10, 15, 20, 25])


@pytest.mark.parametrize("dry_days_after", [3, 12, 26])
def test_a_refill_leaves_room_for_forecast_rain(dry_days_after):
    rain = [0, 0, 0, 40] + [0] * dry_days_after
    found = schedule(field(), weather=outlook([5] * len(rain), rain))
    assert found.balance.irrigation[2, 0] == pytest.approx(18)
    assert found.balance.drained.sum() == pytest.approx(0)


def test_observed_days_count_rain_and_applied_water_but_not_drizzle():
    weather = outlook(rain=[0.9, 10, 0, 0, 0, 0, 0], observed=2)
    found = schedule(field(applied_mm={START: 25}), weather=weather)
    assert found.balance.depletion[1, 0] == pytest.approx(38 + 10 - 20 - 10)
    assert not found.delivered_mm.any()


def test_stress_slows_the_crop():
    found = schedule(field(depletion_mm=75), weather=outlook(observed=1))
    assert found.balance.used[0, 0] == pytest.approx(2.5)


@pytest.mark.parametrize(("days_left", "mm"), [(4, 8), (7, 23), (8, 48)])
def test_before_harvest_a_field_gets_only_what_sees_it_through(days_left, mm):
    found = schedule(field(planting_date=START - timedelta(230 - days_left)))
    assert found.balance.irrigation[:, 0] == pytest.approx([0, 0, mm, 0, 0, 0, 0])


def test_a_small_shared_pump_starts_early_enough():
    fields = [field(name, depletion_mm=30, pump="p") for name in "abc"]
    found = schedule(*fields, daily_m3=150)
    assert found.delivered_m3[:4].sum() > 0
    assert found.delivered_m3.sum(axis=1).max() == pytest.approx(150)
    assert found.balance.shortfall.sum() == pytest.approx(0, abs=1e-5)


@st.composite
def farms(draw):
    days = draw(st.integers(1, 20))
    daily = st.lists(st.floats(0, 12), min_size=days, max_size=days)
    weather = outlook(draw(daily), np.array(draw(daily)) ** 2 * draw(st.booleans()), draw(st.integers(0, days - 1)))
    fields = []
    for name in "abc"[: draw(st.integers(1, 3))]:
        water = draw(st.floats(10, 250))
        changes = {
            "crop": draw(st.sampled_from(list(CROPS))),
            "area_ha": draw(st.floats(0.1, 50)),
            "planting_date": START - timedelta(draw(st.integers(-5, 160))),
            "available_water_mm_per_m": water,
            "depletion_mm": draw(st.floats(0, 0.199)) * water,
            "efficiency": draw(st.floats(0.4, 1)),
            "applied_mm": {START + timedelta(draw(st.integers(0, days - 1))): draw(st.floats(0, 40))},
            "max_application_mm": draw(st.floats(1, 100)),
        }
        fields.append(field(name, pump="p", **changes))
    return fields, weather


@settings(derandomize=True, max_examples=100, deadline=None)
@given(farm=farms(), daily_m3=st.floats(1, 20_000))
def test_water_is_conserved_and_every_limit_is_kept(farm, daily_m3):
    fields, weather = farm
    found = schedule(*fields, daily_m3=daily_m3, weather=weather)
    balance, zones = found.balance, found.zones
    applied = np.column_stack([each.applied(weather.days) for each in fields])
    rain = np.where(weather.rain >= 0.2 * weather.et0, weather.rain, 0)[:, None]
    gained = rain + (applied + found.delivered_mm) * [each.efficiency for each in fields]
    change = np.diff(balance.depletion, axis=0, prepend=[[each.depletion_mm for each in fields]])

    np.testing.assert_allclose(change, balance.used + balance.drained - gained, atol=1e-8)
    assert min(balance.irrigation.min(), balance.used.min(), balance.drained.min()) >= 0
    assert (balance.used <= zones.demand).all()
    assert not balance.irrigation[: weather.observed].any()
    assert not balance.irrigation[~zones.in_season].any()
    assert (balance.drained[balance.irrigation > 1e-6] < 1e-6).all()
    assert (found.delivered_mm <= np.maximum([each.max_application_mm for each in fields] - applied, 0) + 1e-8).all()
    spare_m3 = np.maximum(daily_m3 - applied @ [10 * each.area_ha for each in fields], 0)
    assert (found.delivered_m3.sum(axis=1) <= spare_m3 + 1e-6).all()


@settings(derandomize=True, max_examples=50, deadline=None)
@given(farm=farms())
def test_with_unlimited_supply_no_crop_is_stressed(farm):
    fields, weather = farm
    changes = {"pump": None, "max_application_mm": 1000, "available_water_mm_per_m": 250}
    found = schedule(*(each.model_copy(update=changes) for each in fields), weather=weather)
    assert found.balance.shortfall[weather.observed :].max() < 1e-5
