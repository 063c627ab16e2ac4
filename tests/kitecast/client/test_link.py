import subprocess
import sys
import time

import httpx
import pytest

from app.errors import OverloadedError
from app.keys import service as keys
from app.keys.scopes import Scope
from kitecast import Client
from kitecast.client import (
    AuthError,
    CannotConnectError,
    ConflictError,
    InputError,
    KitecastError,
    NotFoundError,
    UnavailableError,
)
from tests.support.backends import wait_for
from tests.support.jobs import QUICK, upload
from tests.support.listening import cut_reply, foreign, refused


@pytest.mark.parametrize(
    ("statement", "unwanted"),
    [
        ("from kitecast import Client; Client()", {"torch", "app", "pandas", "numpy"}),
        ("from kitecast import ModelFile", {"torch", "app", "lightgbm"}),
        ("from kitecast.inference import Predictor", {"httpx", "pandas"}),
    ],
)
def test_imports_stay_light(statement, unwanted):
    script = f"import sys; {statement}; print(*sys.modules)"
    assert not unwanted & set(subprocess.check_output([sys.executable, "-c", script], text=True).split())


def test_errors_carry_the_servers_code_and_message(own, site, client):
    site.model()
    for kind, method, path in [
        (NotFoundError, "GET", "/models/other"),
        (ConflictError, "POST", "/models/site/rollback"),
        (InputError, "POST", "/jobs"),
    ]:
        with pytest.raises(kind) as caught:
            own.request(method, path)
        error, problem = caught.value, client.request(method, path).json()
        assert (error.status, error.code, str(error)) == (problem["status"], problem["code"], problem["detail"])
    assert own.request("get", "/example.csv").startswith(b"timestamp,")
    assert own.request("DELETE", "/models/site") is None


def test_the_key_comes_from_the_argument_or_the_environment(api, client, database, monkeypatch):
    with database.write() as session:
        key = keys.create(session, "desk", Scope.PREDICT)
    monkeypatch.setenv("KITECAST_URL", api.url)
    monkeypatch.setenv("KITECAST_KEY", f"{key}\n")
    wait_for(lambda: httpx.get(f"{api.url}/models", trust_env=False).status_code == 401)
    assert Client().models() == Client(api.url, key).models() == []
    with pytest.raises(NotFoundError):  # Which is past the check of its scope.
        Client().request("GET", "/datasets/town/options")
    for own, code in [(Client(), "scope_too_narrow"), (Client(key=""), "key_required")]:
        with pytest.raises(AuthError) as caught:
            own.jobs()
        assert caught.value.code == code
    for url, key in [("localhost:8000", None), ("ftp://me:secret@localhost", None), (None, "a\nsecret")]:
        with pytest.raises(InputError) as caught:
            Client(url, key)
        assert "secret" not in str(caught.value)


def test_a_job_whose_reply_is_lost_is_made_once(own, api, client):
    upload(client)
    api.faults += [cut_reply, foreign(502)]
    assert own.submit(**QUICK)["id"] == 1
    assert api.seen == ["POST /jobs"] * 3
    assert [job["id"] for job in own.jobs()] == [1]


def test_a_rollback_is_sent_again_only_if_it_was_never_begun(own, api, site):
    for version in (1, 2, 3, 4):
        site.model()
        own.promote("site", version)
    api.faults += [refused(OverloadedError("queue_full", "Full."), retry_after="1")]
    started = time.monotonic()
    assert own.rollback("site")["version"] == 3
    assert time.monotonic() - started >= 1
    for fault in (cut_reply, foreign(504), refused(UnavailableError("database_unavailable", "Down."))):
        api.faults.append(fault)
        with pytest.raises(UnavailableError):
            own.rollback("site")
    assert own.model("site")["version"] == 2
    own.delete_model("site@4")
    assert [one["version"] for one in own.versions("site")] == [3, 2, 1]


def test_what_is_not_kitecast_is_a_clear_error(api):
    own = Client(api.url, retry_s=0.3)
    for status in (200, 302, 500):
        api.faults.append(foreign(status))
        with pytest.raises(KitecastError, match=f"gave {status}"):
            own.models()
    api.stop()
    with pytest.raises(CannotConnectError, match=api.url):
        own.models()
