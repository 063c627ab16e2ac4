import pytest

from tests.support.desk import rows, stamp
from tests.support.jobs import ok, refusal

PATH = "/datasets/site/forecasts"
ISSUE = {"issued_at": "2025-06-10T08:00", "timestamp": ["2025-06-11T00:00"], "temp": [18.5]}


def test_forecasts_are_kept_by_issue_and_apart_from_the_readings(site, client):
    before = site.upload(rows())
    assert ok(client.get(PATH))["timestamp"] == []
    ok(client.patch(PATH, json=ISSUE))
    many = {
        "issued_at": ["2025-06-10T08:00", "2025-06-09T08:00"],
        "timestamp": ISSUE["timestamp"] * 2,
        "temp": [19, 17],
    }
    assert ok(client.patch(PATH, json=many)) == {"name": "site", "version": 3, "rows": 2, "issues": 2}
    stored = ok(client.get(PATH))
    assert (stored["issued_at"], stored["temp"]) == ([stamp("2025-06-09 08:00"), stamp("2025-06-10 08:00")], [17, 19])
    assert len(ok(client.get("/datasets/site/rows"))["load"]) == before["rows"]


def test_bad_forecasts_are_refused(site, client):
    site.upload(rows())
    for code, change in [
        ("unknown_column", {"wind": [1]}),
        ("bad_table", {"issued_at": 7}),
        ("bad_timestamp", {"issued_at": [{}]}),
        ("bad_timestamp", {"timestamp": [[]]}),
        ("off_grid", {"timestamp": ["2025-06-11T00:10"]}),
        ("not_a_number", {"temp": ["warm"]}),
        ("ragged_table", {"temp": [1, 2]}),
        ("empty_table", {"timestamp": [], "temp": []}),
        ("duplicate_rows", {"timestamp": ISSUE["timestamp"] * 2, "temp": [1, 2]}),
    ]:
        assert refusal(client.patch(PATH, json=ISSUE | change)) == (422, code)
    assert ok(client.get("/datasets/site"))["version"] == 1


@pytest.mark.parametrize(("options", "code"), [({}, -999), ({"missing": "-1"}, -1)])
def test_a_code_for_a_missing_value_is_not_stored_as_a_forecast(api, client, options, code):
    api.upload("date,temp\n2024-03-13,7\n2024-03-14,8\n", **options)
    issue = {"issued_at": "2024-03-14T08:00", "timestamp": ["2024-03-15", "2024-03-16"], "temp": [9, code]}
    assert refusal(client.patch("/datasets/town/forecasts", json=issue)) == (422, "bad_value")
