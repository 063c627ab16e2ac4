import numpy as np
import pytest

from kitecast.domains.grassland.capacity import Conversion, Paddock, carrying_capacity
from kitecast.domains.grassland.composites import monthly_means
from kitecast.domains.grassland.replay import replay
from kitecast.domains.grassland.report import degradation_auc
from kitecast.domains.grassland.stations import Place, combine_stations
from kitecast.domains.tables import MONTHLY

SITE = Place(latitude=44, longitude=116, elevation=1500)


def season(days):
    return 0.3 - 0.2 * np.cos(days.astype(int) / 365.25 * 2 * np.pi)


def station(north, elevation):
    return Place(latitude=44 + north, longitude=116, elevation=elevation)


@pytest.mark.parametrize("drift", [0, 5, 11])
def test_composites_give_the_months_mean_however_their_dates_drift(drift):
    starts = np.datetime64("2020-12-01") + drift + 16 * np.arange(50)
    months, means = monthly_means(starts, season(starts + 8), 16)
    truth = season(months.astype("M8[D]") + 15)
    assert np.abs(means - truth)[1:-1].max() < 0.035


def test_a_month_sees_no_composite_that_ends_after_it():
    starts = np.datetime64("2021-01-01") + 16 * np.arange(12)
    values = season(starts)
    changed = np.where(starts + 15 > np.datetime64("2021-03-31"), 1000, values)
    before, after = monthly_means(starts, values, 16)[1], monthly_means(starts, changed, 16)[1]
    assert before[:3].tolist() == after[:3].tolist()
    assert after[3] > 100


def test_months_under_cloud_stay_missing():
    starts = np.array(["2021-01-15", "2021-02-15", "2021-04-15"], "M8[D]")
    np.testing.assert_allclose(monthly_means(starts, np.array([0.2, np.nan, 0.4]), 1)[1], [0.2, np.nan, np.nan, 0.4])


@pytest.mark.parametrize("period_days", [30, 31])
def test_composites_of_calendar_months_keep_their_values(period_days):
    starts = np.array(["2021-01", "2021-02", "2021-03", "2021-04", "2021-06"], "M8[s]")
    months, means = monthly_means(starts, np.array([0.1, 0.2, np.nan, 0.4, 0.6]), period_days)
    assert MONTHLY.format(months) == [f"2021-0{month}-01" for month in range(1, 7)]
    np.testing.assert_array_equal(means, [0.1, 0.2, np.nan, 0.4, np.nan, 0.6])


def test_a_month_without_a_reading_does_not_repeat_the_month_before():
    starts = np.array(["2021-03-31", "2021-04-16", "2021-05-15"], "M8[D]")
    np.testing.assert_allclose(monthly_means(starts, np.array([0.2, np.nan, 0.5]), 1)[1][:2], [0.2, np.nan])


def test_one_station_is_corrected_by_the_usual_lapse_rate():
    values = np.array([[20, np.nan], [np.nan, np.nan]])
    stations = [station(0.1, 500), station(0.2, 900)]
    np.testing.assert_allclose(combine_stations(SITE, stations, "tmean", values), [13.5, np.nan])
    np.testing.assert_allclose(combine_stations(SITE, stations, "precipitation", values), [20, np.nan])


def test_stations_at_different_heights_set_the_slope():
    stations = [station(0.1, 200), station(-0.1, 1200)]
    rain = combine_stations(SITE, stations, "precipitation", np.array([[20.0, 120], [100, 0]]))
    assert rain == pytest.approx([150, 0], abs=4)


def test_stations_at_one_height_are_weighted_by_distance():
    stations = [station(0.1, 1000), station(-0.2, 1001)]
    assert combine_stations(SITE, stations, "tmean", np.array([[10.0, 15]])) == pytest.approx([11 - 3.25], abs=0.1)


def test_capacity_is_discounted_for_poisonous_plants_and_never_negative():
    paddocks = [Paddock(name=str(n), area_ha=10, poisonous_plants_per_m2=n) for n in (0, 5, 20)]
    conversion = Conversion(intake_kg_day=2, season_days=100)
    expected = np.array([[30, 18, 0], [0, 0, 0]])
    assert carrying_capacity(np.array([0.5, 0.02]), "ndvi", paddocks, conversion) == pytest.approx(expected)
    assert carrying_capacity(np.array([1200, -5]), "biomass", paddocks, conversion) == pytest.approx(expected)


def test_replay_counts_the_days_over_the_limit():
    months = MONTHLY.times(np.datetime64("2024-01"), 4)
    actual, forecast = np.array([100, 50, 100, np.nan]), np.array([109, 60, 80, 70])
    found = replay(months, actual, forecast, fixed_head=111)
    assert (found.days, found.by_forecast.overload_days, found.fixed.overload_days) == (91, 29, 91)
    matched = replay(months, actual, forecast)
    assert matched.fixed.mean_head == pytest.approx(matched.by_forecast.mean_head)


def test_auc_is_the_share_of_pairs_in_the_right_order():
    actual = np.array([0.1, 0.2, 0.3, 0.4, np.nan])
    assert degradation_auc(actual, np.array([0.1, 0.3, 0.3, 0.5, 0])) == 3.5 / 4
    assert degradation_auc(actual, -actual) == 0
    assert degradation_auc(actual + 1, actual) is None
