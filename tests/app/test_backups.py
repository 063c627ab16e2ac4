import os
from contextlib import closing

import pytest
from fastapi.testclient import TestClient
from sqlalchemy import select

from app.api import create_app
from app.backups import back_up, restore
from app.db import Base, Database
from app.keys import service as keys
from app.keys.scopes import Scope
from app.migrate import migrate, migrated, require_current_schema
from app.models import service as models
from app.models.tables import ModelVersion
from kitecast.errors import ConflictError, InputError, UnavailableError
from tests.support.jobs import ok, submit, upload
from tests.support.tiny_model import contract, model_file, request_for

REQUEST = request_for(contract()) | {"model": "site"}


def contents(settings):
    with migrated(settings) as database, database.read() as session:
        return {name: session.execute(select(table)).all() for name, table in Base.metadata.tables.items()}


def serving(settings, key):
    return TestClient(create_app(settings), base_url="http://127.0.0.1", headers={"Authorization": f"Bearer {key}"})


@pytest.fixture
def elsewhere(either_database, request, tmp_path, monkeypatch):
    """Settings for a second, empty database of the same kind."""
    if not either_database.database_url:
        return either_database.model_copy(update={"data_dir": tmp_path / "restored"})
    postgres = request.getfixturevalue("postgres")
    monkeypatch.setenv("PATH", str(postgres.programs), prepend=os.pathsep)
    return either_database.model_copy(update={"database_url": postgres.new_database()})


def test_a_backup_of_a_running_service_restores_all_of_it(either_database, elsewhere, tmp_path):
    file = tmp_path / "backup"
    with migrated(either_database) as database, database.write() as session:
        key = keys.create(session, "me", Scope.ADMIN)
        origin = {"job_id": 99, "dataset": "site", "dataset_version": 1, "spec": {}, "libraries": {}, "metrics": {}}
        models.add_version(
            session, ModelVersion(name="site", **origin, contract={}, report={}, holdout=b"", onnx=model_file())
        )
    with serving(either_database, key) as http:
        upload(http)
        waiting = submit(http)
        back_up(either_database, file)
        stored, forecast = contents(either_database), ok(http.post("/predict", json=REQUEST))
        upload(http, "too-late")

    restore(elsewhere, file)
    assert contents(elsewhere) == stored
    with serving(elsewhere, key) as http:
        assert ok(http.post("/predict", json=REQUEST)) == forecast
        assert submit(http) == waiting + 1

    assert file.stat().st_mode & 0o077 == 0
    with pytest.raises(ConflictError, match="exists"):
        back_up(either_database, file)
    with pytest.raises(ConflictError, match="has tables"):
        restore(either_database, file)
    file.write_text("timestamp,load")
    with pytest.raises(InputError, match="not a backup"):
        restore(elsewhere, file)


def test_a_database_can_be_backed_up_before_it_is_migrated(either_database, elsewhere, tmp_path):
    with pytest.raises(UnavailableError, match="no tables"):
        back_up(either_database, tmp_path / "backup")
    with closing(Database(either_database)) as database:
        migrate(database, "0001")
    back_up(either_database, tmp_path / "backup")
    restore(elsewhere, tmp_path / "backup")
    with closing(Database(elsewhere)) as database:
        require_current_schema(database)
