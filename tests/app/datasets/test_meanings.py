import json

import numpy as np
import pandas as pd
import pytest

from app.datasets import service
from tests.support.desk import rows
from tests.support.inline_worker import work_off
from tests.support.jobs import PREDICTION, ROWS, ok, refusal, submit

HOURS = pd.date_range("2024-03-13", periods=48, freq="h")
TABLE = pd.DataFrame({"time": HOURS, "x": np.arange(48.0) + 100, "temp": np.arange(48) / 4, "sky": "sun"})
NEXT = ["2024-03-15T00:00", "2024-03-15T01:00"]


def declare(client, **body):
    return client.patch("/datasets/town", json=body)


def codes(reply):
    return {(finding["code"], finding["column"]) for finding in reply["findings"]}


def stored_panel(client):
    with client.app.state.database.read() as session:
        return service.load_panel(session, service.find_version(session, "town").id)


def test_a_dataset_shows_what_was_declared_and_what_was_guessed(api):
    meanings = json.dumps({"x": {"quantity": "load", "min": 0}})
    uploaded = ok(api.upload(TABLE, meanings=meanings, units='{"x": "MW"}', rename='{"x": "town"}'))
    dataset = api.get()
    assert (dataset["columns"], dataset["units"]) == (["town", "temp", "sky"], {"town": "MW"})
    assert dataset["meanings"] == uploaded["meanings"]
    assert dataset["meanings"]["town"] == {
        **{"quantity": "load", "unit": "MW", "min": 0, "max": None, "missing_codes": [], "aggregation": "mean"},
        "guessed": ["max", "missing_codes", "aggregation"],
    }
    assert [dataset["meanings"][name]["quantity"] for name in ("temp", "sky")] == ["temperature", "category"]


@pytest.mark.parametrize(
    ("meanings", "code"),
    [
        ({"y": {"min": 0}}, "unknown_column"),
        ({"x": {"quantity": "heat"}}, "invalid_request"),
        ({"x": {"minimum": 0}}, "invalid_request"),
        ({"x": {"min": True}}, "invalid_request"),
        ({"x": {"missing_codes": ["n/a"]}}, "invalid_request"),
        ({"x": "load"}, "invalid_request"),
        ({"x": {"min": 2, "max": 1}}, "bad_meaning"),
        ({"x": {"max": 1}}, "bad_meaning"),
        ({"sky": {"max": 1}}, "bad_meaning"),
        ({"sky": {"aggregation": "sum"}}, "bad_rule"),
    ],
)
def test_a_bad_declaration_is_refused_at_upload_and_later(api, client, meanings, code):
    assert refusal(api.upload(TABLE, meanings=json.dumps(meanings))) == (422, code)
    ok(api.upload(TABLE))
    assert refusal(declare(client, meanings=meanings)) == (422, code)


def test_bounds_keep_values_from_models_but_not_from_the_user_and_can_be_withdrawn(api, client):
    ok(api.upload(TABLE))
    assert ("out_of_bounds", "x") in codes(ok(declare(client, meanings={"x": {"max": 145}})))
    assert ("out_of_bounds", "x") in codes(ok(api.append(timestamp=NEXT, x=[140, 150])))
    assert ("out_of_bounds", "x") in codes(api.get())
    assert api.rows()["x"][-4:] == [146, 147, 140, 150]
    np.testing.assert_array_equal(stored_panel(client).values[0, -4:, 0], [np.nan, np.nan, 140, np.nan])
    ok(api.resample("P1D", rules={"x": "max"}))
    assert api.rows("coarse")["x"][:2] == [123, 145]
    ok(declare(client, meanings={"x": {"max": None}}))
    assert stored_panel(client).values[0, -1, 0] == 150


def test_a_declared_code_is_cleared_from_stored_and_later_rows_of_that_column_only(api, client):
    ok(api.upload(TABLE))
    assert ("missing_codes", "x") in codes(ok(declare(client, meanings={"x": {"missing_codes": [101]}})))
    ok(api.append(timestamp=NEXT[:1], x=[101], temp=[101]))
    ok(api.append_file(f"time,x\n{NEXT[1]},101\n"))
    got = api.rows()
    assert (got["x"][:3], got["x"][-2:], got["temp"][-2]) == ([100, None, 102], [None, None], 101)
    assert api.rows(version=1)["x"][1] == 101
    forecast = {"issued_at": NEXT[0], "timestamp": NEXT, "x": [101, 5]}
    assert refusal(client.patch("/datasets/town/forecasts", json=forecast)) == (422, "bad_value")


def test_a_code_that_the_upload_showed_is_known_in_a_short_append(api):
    ok(api.upload(TABLE.assign(temp=[9999, *TABLE["temp"][1:]])))
    assert api.get()["meanings"]["temp"]["missing_codes"] == [9999]
    ok(api.append(timestamp=NEXT, temp=[9999, 3]))
    assert api.rows()["temp"][-2:] == [None, 3]


def test_the_missing_option_declares_codes_and_a_later_file_can_override_it(api):
    meaning = ok(api.upload(TABLE, missing=["100", "Ice"]))["meanings"]["x"]
    assert meaning["missing_codes"] == [100]
    assert "missing_codes" not in meaning["guessed"]
    ok(api.append_file(f"time,x\n{NEXT[0]},100\n"))
    ok(api.append_file(f"time,x\n{NEXT[1]},100\n", missing="-1"))
    assert api.rows()["x"][-2:] == [None, 100]


def test_meanings_survive_a_rename_an_append_a_join_and_a_resample(api, client):
    before = ok(api.upload(TABLE, meanings='{"x": {"quantity": "load", "max": 200, "aggregation": "max"}}'))["meanings"]
    ok(declare(client, rename={"x": "rain", "temp": "y"}))
    ok(api.append(timestamp=NEXT, y=[3000, 4000]))
    ok(api.upload(TABLE[["time", "x"]], name="other", meanings='{"x": {"max": 150, "aggregation": "sum"}}'))
    ok(client.post("/datasets/town/join", data={"dataset": "other"}))
    joined = api.get()["meanings"]
    assert (joined["rain"], joined["y"], joined["x"]["max"]) == (before["x"], before["temp"], 150)
    daily = ok(api.resample("P1D"))["meanings"]
    assert (daily["rain"], daily["y"], daily["x"]["max"]) == (before["x"], before["temp"], None)
    assert [api.rows("coarse")[name][0] for name in ("rain", "x")] == [123, sum(range(100, 124))]


def test_new_rows_can_declare_a_new_column_but_not_change_a_stored_one(api):
    ok(api.upload(TABLE))
    query = {"new_columns": True, "meanings": '{"z": {"quantity": "price"}}'}
    for _ in range(2):
        assert ok(api.append(query, timestamp=NEXT, z=[1, 2]))["meanings"]["z"]["quantity"] == "price"
    assert refusal(api.append({"meanings": '{"x": {"max": 5}}'}, timestamp=NEXT, x=[1, 2])) == (422, "bad_meaning")


def test_a_version_that_was_stored_without_meanings_gets_them_guessed(api, client):
    expected = ok(api.upload(TABLE, units='{"x": "kWh"}', missing="-1"))["meanings"]
    with client.app.state.database.write() as session:
        version = service.find_version(session, "town")
        version.settings = {key: value for key, value in version.settings.items() if key != "meanings"}
    assert api.get()["meanings"] == expected
    assert stored_panel(client).meanings["x"].aggregation == "sum"
    assert ok(api.append(timestamp=NEXT, x=[1, 2]))["meanings"] == expected


def test_a_forecast_from_stored_history_follows_bounds_that_are_declared_after_it(site, client):
    table = rows()
    table.loc[table.index[-1], "load"] = 610
    site.upload(table)
    site.weather("2025-06-10T00:00", 20)
    site.model()
    for bound, is_used in ((None, True), (605, False), (None, True)):
        ok(client.patch("/datasets/site", json={"meanings": {"load": {"max": bound}}}))
        assert (ok(site.ask())["forecast"][0] == 810) == is_used


def test_a_trained_model_carries_the_meanings_and_applies_them(api, client):
    declared = ok(api.upload(ROWS, meanings='{"load": {"min": 0}}'))["meanings"]
    submit(client)
    work_off(client.app)
    assert ok(client.get("/models/town"))["contract"]["meanings"] == {
        name: declared[name] for name in ("load", "temperature")
    }

    def forecast(last):
        history = PREDICTION["history"] | {"load": [*PREDICTION["history"]["load"][:-1], last]}
        return ok(client.post("/predict", json=PREDICTION | {"history": history}))

    assert forecast(-1)["forecast"] == forecast(None)["forecast"]
    assert "outside its declared bounds" in forecast(-1)["warnings"][0]


def test_a_model_of_et0_clears_codes_from_the_weather_before_it_computes_et0(api, client):
    weather = pd.DataFrame({"date": pd.date_range("2024-06-01", periods=3), "tmax": 25.0, "tmin": 12.0})
    ok(api.upload(weather, station='{"latitude": 50, "elevation": 0}', meanings='{"tmax": {"missing_codes": [44]}}'))
    panel = stored_panel(client)
    derived = panel.derivation.contract_fields(panel.derivation.apply(panel, ["et0"]))["derived"]
    days, _ = derived.compute(panel.grid, panel.times, {"tmax": np.array([25, 44, 43.0]), "tmin": np.full(3, 12.0)})
    assert np.isnan(days.et0).tolist() == [False, True, False]
