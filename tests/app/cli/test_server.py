import socket
import subprocess
import sys

import pytest

from app.server import listen
from app.settings import Settings
from kitecast.errors import InputError
from tests.support.jobs import ROWS
from tests.support.processes import run_kitecast


def test_help_imports_nothing_heavy():
    script = "import sys, app.cli; print(*{'numpy', 'fastapi', 'httpx', 'pydantic', 'rich'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == ""


def test_a_port_in_use_is_a_clear_error():
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(InputError, match="--port"):
        listen(Settings(port=taken.getsockname()[1]))


@pytest.mark.parametrize("start", ["mysql://me:secret", "postgresql://me:a@secret", "postgresql://me:secret/a"])
def test_a_bad_setting_is_named_and_not_echoed(tmp_path, start):
    run = run_kitecast("migrate", cwd=tmp_path, KITECAST_DATABASE_URL=f"{start}@127.0.0.1/x")
    assert run.returncode == 1
    assert run.stderr.startswith("Error: KITECAST_DATABASE_URL")
    assert "secret" not in run.stderr


def test_the_demo_forecasts_a_users_file_and_leaves_only_its_chart(tmp_path):
    target = r"[bold]$\load$"
    ROWS.drop(ROWS.index[-5]).rename(columns={"load": target}).to_csv(tmp_path / "mine.csv", index=False)
    options = ["--target", target, "--horizon", 6, "--timezone", "Asia/Shanghai", "--time-budget-s", 5]
    run = run_kitecast("demo", "mine.csv", *options, cwd=tmp_path, KITECAST_DATA_DIR="real", KITECAST_SLOTS="1")
    assert run.returncode == 0, run.stderr
    assert f"mine.csv: {target}" in run.stdout
    assert "2025-02-10 05:00:00+08:00" in run.stdout
    assert "Skill over the naive forecast" in run.stdout
    assert sorted(path.name for path in tmp_path.iterdir()) == ["kitecast-demo.png", "mine.csv"]
