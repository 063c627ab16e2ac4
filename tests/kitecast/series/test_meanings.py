import numpy as np
import pytest

from kitecast.errors import InputError
from kitecast.series.columns.guess import decide_meaning
from kitecast.series.columns.meaning import Declaration
from kitecast.series.read import read_panel

AIR, LOAD, WET = np.linspace(-5, 30, 50), np.linspace(2000, 5000, 50), np.linspace(0, 90, 50)


@pytest.mark.parametrize(
    ("quantity", "values", "names"),
    [
        (
            "temperature",
            AIR,
            "temp_max Tmin AirTemperature t2m T2M_MAX dew_point 最高温度 气温 最低温(℃) T temp2 zone_load_temp",
        ),
        ("other", AIR, "attempts tempo total t_1 T0015 Templeton Dewsbury Tempe 温州"),
        ("other", WET, "Rainham Humber Snowdon Rhine Rhode_Island August download"),
        ("other", LOAD, "temp Rain hum Snow"),
        ("other", np.maximum(WET - 40, 0), "RH"),
        ("energy", LOAD, "Netzlast_[MWh]_berechnet"),
        ("load", AIR, "load_t temp_load TOTALDEMAND netLoad 温州负荷"),
        ("power", AIR, "temp_MW Temp(kW)"),
        ("humidity", WET, "humidity RH2M rh_max relHum rhmin 相对湿度 relativehumidity"),
        ("precipitation", WET, "rain Rainfall PRECTOTCORR precip_mm 降雨量 rain_and_snow"),
    ],
)
def test_a_quantity_is_guessed_from_whole_words_that_the_values_agree_with(quantity, values, names):
    assert {name: decide_meaning(name, values).quantity for name in names.split()} == dict.fromkeys(
        names.split(), quantity
    )


def test_units_and_bounds_are_guessed_from_the_values_and_shown_as_guesses():
    assert [decide_meaning("temp", values).unit for values in (AIR, AIR * 1.8 + 32, AIR + 273)] == ["C", "F", "K"]
    humidity = decide_meaning("rh", WET / 100, Declaration(min=0.1))
    assert (humidity.unit, humidity.min, humidity.max) == ("fraction", 0.1, 1.05)
    assert humidity.declared_bounds == (0.1, np.inf)
    assert set(humidity.guessed) == {"quantity", "unit", "max", "missing_codes", "aggregation"}


def test_a_declaration_wins_and_guides_the_other_guesses():
    assert decide_meaning("temp", AIR, Declaration(unit="MW")).quantity == "power"
    assert decide_meaning("temp", AIR, Declaration(quantity="load")).unit is None
    assert decide_meaning("gauge_7", WET, Declaration(quantity="precipitation")).aggregation == "sum"


@pytest.mark.parametrize(
    ("values", "parts"),
    [
        (AIR, {"min": 5, "max": 4}),
        (LOAD, {"max": 6}),
        (AIR, {"quantity": "temperature", "unit": "MW"}),
        (AIR, {"quantity": "category"}),
        (None, {"min": 0}),
        (None, {"quantity": "load"}),
    ],
)
def test_a_declaration_that_cannot_hold_is_refused(values, parts):
    with pytest.raises(InputError, match="'x'") as caught:
        decide_meaning("x", values, Declaration(**parts))
    assert caught.value.code == "bad_meaning"


def test_a_panel_has_the_meanings_and_lacks_the_values_that_they_rule_out():
    text = b"date,a,b\n2024-01-01,1,-999\n2024-01-02,7,7\n2024-01-03,50,3\n"
    panel = read_panel(text, meanings={"a": {"max": 10, "missing_codes": [7]}, "b": {"missing_codes": []}})
    np.testing.assert_array_equal(panel.values[0].T, [[1, np.nan, np.nan], [-999, 7, 3]])
    assert panel.select(["a"]).meaning("a").max == 10
