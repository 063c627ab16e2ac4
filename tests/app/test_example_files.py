import pytest

from app.system.example_files import FILES
from tests.support.jobs import ok


@pytest.mark.parametrize("name", [name for name in FILES if name.endswith(".csv")])
def test_an_example_is_read_without_a_finding(client, name):
    file = client.get(f"/examples/{name}").content
    assert file == FILES[name]()
    assert ok(client.post("/datasets", data={"name": "example"}, files={"file": file}))["findings"] == []


def test_an_unknown_example_names_the_others(client):
    reply = client.get("/examples/rivers.csv")
    assert (reply.status_code, reply.json()["code"]) == (404, "not_found")
    assert "river.csv" in reply.json()["detail"]
