"""99 and 999 are both codes and readings."""

import pandas as pd
import pytest

DAYS = pd.date_range("2024-03-01", periods=20)
VARIED = [1.5 * day for day in range(20)]


def csv(**columns):
    return pd.DataFrame(columns).assign(date=lambda rows: DAYS[: len(rows)]).to_csv(index=False)


def test_a_buoys_nines_are_missing_but_its_wind_from_99_degrees_is_not(read):
    file = read(
        "#YY MM DD hh mm WDIR WSPD  WVHT MWD   PRES  ATMP  VIS\n"
        "2024 03 13 00 00   99  5.1 99.00 999 1012.0 999.0 99.0\n"
        "2024 03 13 01 00  999 99.0  1.20 999  999.0  12.5 99.0\n"
    )
    assert file.columns == {
        "timestamp": ["2024-03-13T00:00:00", "2024-03-13T01:00:00"],
        "WDIR": [99, None],
        "WSPD": [5.1, None],
        "WVHT": [None, 1.2],
        "MWD": [None, None],
        "PRES": [1012, 999],
        "ATMP": [None, 12.5],
        "VIS": [None, None],
    }
    assert "missing_codes" in file.findings


def test_a_nine_that_keeps_coming_back_is_a_code(read):
    text = csv(wind=[99, *VARIED[:18], 99])
    assert read(text).columns["wind"] == [None, *VARIED[:18], None]
    assert read(text, missing=["-1"]).columns["wind"] == [99, *VARIED[:18], 99]


@pytest.mark.parametrize(
    "columns",
    [
        {"rain": [*VARIED[:19], 99]},
        {"rain": [*VARIED[:17], 99, 99, 99]},
        {"humidity": [99, *range(70, 88), 99]},
        {"pump": [0, 99] * 10},
        {"a": [99, 99], "b": [99, 99], "c": [99, 99]},
    ],
    ids=["a cloudburst", "a daily total on several rows", "near other readings", "on and off", "percentages"],
)
def test_real_nines_are_kept(read, columns):
    assert read(csv(**columns)).columns.items() >= columns.items()
