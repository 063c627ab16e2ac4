"""`issued_at: "end"`."""

import numpy as np
import pandas as pd
import pytest

from app.predict import history as stored_history
from tests.support.desk import gated, reasons, rows, stamp
from tests.support.jobs import ok

ALONE = {"history_columns": ("load",), "future_columns": ()}


@pytest.mark.parametrize("recent_steps", [2, 1000])
def test_it_follows_the_last_reading_with_the_weather_after_it_and_is_not_archived(site, monkeypatch, recent_steps):
    monkeypatch.setattr(stored_history, "RECENT_STEPS", recent_steps)
    table = rows()
    table.loc[table.index[-6:], ["load", "humidity"]] = np.nan
    site.upload(table)
    site.model()
    reply = ok(site.ask("end"))
    assert (reply["timestamp"], reasons(reply)) == (list(table.timestamp[-6:]), [])
    assert reply["forecast"] == pytest.approx(list(table.load.iloc[-7] + 10 * table.temp[-6:]))

    site.weather("2025-06-10T01:00", 20)  # Issued after the last reading.
    assert ok(site.ask("end"))["forecast"][1:] == pytest.approx([table.load.iloc[-7] + 200] * 5)
    assert site.get("forecasts")["total"] == 0


@pytest.mark.parametrize(
    ("last_reading", "closure"),
    [
        ("2025-06-10 04:00", "2025-06-09 09:00"),
        ("2025-06-10 05:00", "2025-06-10 09:00"),
        ("2025-04-06 04:00", "2025-04-05 09:00"),  # The clocks go back in between.
        ("2025-10-05 04:00", "2025-10-04 09:00"),
    ],
)
def test_with_a_gate_it_is_the_last_closure_that_had_its_readings(site, last_reading, closure):
    site.upload(rows(pd.Timestamp(last_reading) - pd.Timedelta(days=9), last_reading))
    site.model(**ALONE, **gated())
    assert ok(site.ask("end")) == ok(site.ask(stamp(closure)))


def test_only_the_series_that_are_asked_for_count(site):
    table = rows()
    site.upload(pd.concat([table.assign(series="a"), table[:-30].assign(series="b")]))
    site.model(series=("a", "b"), **ALONE)
    assert ok(site.ask("end", series=["b"]))["last_reading"] == table.timestamp.iloc[-31]
    assert ok(site.ask("end"))["degraded_series"] == ["b"]
    assert site.ask("end", series=["c"]).json()["code"] == "unknown_series"
