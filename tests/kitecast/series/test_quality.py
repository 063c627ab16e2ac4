import numpy as np
import pandas as pd
import pytest

from kitecast.series.columns.guess import decide_meaning
from kitecast.series.grid import Grid, Step
from kitecast.series.quality import inspect
from kitecast.series.readings import Readings

HOUR, DAY = 3600, 86_400


def findings(seconds, drop=(), **columns):
    frame = pd.DataFrame({name: np.asarray(values, float) for name, values in columns.items()})
    frame.insert(0, "timestamp", np.datetime64("2024-01-01", "s") + seconds * np.arange(len(frame)))
    meanings = {name: decide_meaning(name, frame[name].to_numpy()) for name in columns}
    found = inspect(Readings(Grid(Step(seconds)), frame.drop(index=list(drop))), meanings)
    return {(each.code, each.column): [(span.start, span.end) for span in each.spans] for each in found}


def load(days, seed=0):
    noise = np.random.default_rng(seed).normal(0, 0.2, 24 * days)
    return (10 + 3 * np.sin(np.arange(24 * days) * np.pi / 12) + noise).round(2)


def test_a_day_stuck_at_one_value():
    assert findings(HOUR, load=[*load(30), *[7.3] * 24]) == {
        ("stuck", "load"): [("2024-01-31T00:00:00", "2024-01-31T23:00:00")]
    }


@pytest.mark.parametrize("name", ["discharge", "x"])
def test_a_thousandfold_step(name):
    assert findings(DAY, **{name: [6980, 4880, 4, 3]}) == {("unit_jump", name): [("2024-01-03", "2024-01-03")]}


@pytest.mark.parametrize("factor", [1000, 0.001, 10])
def test_a_week_in_another_unit(factor):
    values = load(40)
    values[240:408] *= factor
    starts = [start for start, _ in findings(HOUR, load=values)["unit_jump", "load"]]
    assert starts == ["2024-01-11T00:00:00", "2024-01-18T00:00:00"]


def test_gaps_spikes_and_impossible_values_come_with_their_times():
    values, humidity = load(30), 5 * load(30, 1)
    values[[48, 100, 200]] = 40, -3, np.nan
    humidity[5] = 140
    assert findings(HOUR, drop=[24, 25], load=values, humidity=humidity) == {
        ("gap", None): [("2024-01-02T00:00:00", "2024-01-02T01:00:00")],
        ("missing_values", "load"): [("2024-01-09T08:00:00",) * 2],
        ("impossible", "load"): [("2024-01-05T04:00:00",) * 2],
        ("impossible", "humidity"): [("2024-01-01T05:00:00",) * 2],
        ("spike", "load"): [("2024-01-03T00:00:00",) * 2],
    }


def test_a_minimum_above_its_maximum():
    assert findings(DAY, tmin=[1, 9, 2], tmax=[5, 6, 7]) == {("min_above_max", "tmin"): [("2024-01-02",) * 2]}


@pytest.mark.parametrize("seed", range(5))
def test_floods_dry_spells_and_heat_waves_are_not_faults(seed):
    random, days = np.random.default_rng(seed), np.arange(1500)
    rain = (random.gamma(0.6, 12, 1500) * (random.random(1500) < 0.2)).round(1)
    rain[600:700], rain[700] = 0, 400
    flow = 0.01 + np.convolve(rain**1.5, 0.6 ** np.arange(60))[:1500]
    heat = 15 - 10 * np.cos(days / 58.1) + random.normal(0, 2, 1500) + 15 * (abs(days - 550) < 4)
    assert findings(DAY, rain=rain, gauge_7=rain, discharge=flow, q=flow, tmax=heat, temp_f=heat * 1.8 + 32) == {}


def test_solar_nights_and_negative_net_load_are_not_faults():
    sun = np.maximum(0, load(60) - 10.5)
    assert findings(HOUR, solar=sun, net_load=load(60, 1) - 7.2) == {}


def test_an_interconnector_may_idle_or_run_flat_out_and_capacity_may_stand_still():
    random = np.random.default_rng(0)
    traded = np.repeat(random.integers(-1000, 1000, 600), random.choice([1, 1, 1, 8], 600))
    flow = np.concatenate([traded, [1000] * 300, [998, 997] * 20, [0] * 300, -1 - np.arange(19) % 3])
    capacity = 16_000 + np.minimum(np.arange(len(flow)) // 24, 50)
    assert findings(HOUR, flow=flow, capacity=capacity) == {}


def test_a_fault_names_its_series(read):
    file = read(
        "date,id,x\n2024-03-13,a,1\n2024-03-14,a,1\n2024-03-15,a,1\n2024-03-13,b,1\n2024-03-15,b,1\n",
        series_column="id",
    )
    [gap] = inspect(file.readings, file.upload.meanings)
    assert "2024-03-14 in series 'b'" in gap.detail
