"""A run of every command."""

from collections.abc import Iterable, Iterator
from functools import partial

import httpx
import typer

from app.cli import cli
from benchmarks.growth.meter import Meter
from benchmarks.growth.site import FIRST_COPY, TURNS, Size
from benchmarks.harness import checked
from tests.support.backends import free_port

REMOTE = {
    "upload": "copy grid.csv",
    "append": "copy row.csv",
    "datasets": "",
    "delete": "dataset copy --yes",
    "train": "grid --target load --horizon 96 --no-wait",
    "wait": "2",
    "jobs": "",
    "trials": str(FIRST_COPY + TURNS),
    "models": "",
    "versions": "pasture",
    "promote": "pasture 1 --alias candidate",
    "rollback": "pasture",
    "download": "meters",
    "predict": "grid --issued-at 2025-12-31T00:00",
}


def run_commands(meter: Meter, size: Size, empty: dict[str, str]) -> None:
    """`empty` has the settings of a database to restore into."""
    meter.command("--help")
    meter.command("migrate")
    meter.command("backup", "backup")
    meter.command("restore", "backup", **empty)
    port = free_port()
    health = partial(httpx.get, f"http://127.0.0.1:{port}/health", trust_env=False)
    with meter.running("serve", "--port", port, "--slots", 0, is_ready=health):
        pass
    (meter.folder / "grid.csv").write_bytes(size.files["grid"])
    size.grid.tail(1).to_csv(meter.folder / "row.csv", index=False)
    for name, arguments in REMOTE.items():
        meter.command(name, *arguments.split())
    meter.command("cancel", checked(meter.http.get("/jobs")).json()["items"][0]["id"])
    with meter.running("worker", "--slots", 1, is_ready=lambda: meter.http.get("/status").json()["workers"]):
        meter.command("status")
    meter.command("demo", "grid.csv", "--target", "load", "--horizon", 96, "--time-budget-s", 5)
    # These come last: from the first key on, every caller needs one.
    meter.command("keys create", "tester")
    meter.command("keys list")
    meter.command("keys revoke", "tester")


def missed_commands(labels: Iterable[str]) -> list[str]:
    return sorted(set(_names(typer.main.get_command(cli), "kitecast")) - {label.strip("`") for label in labels})


def _names(command: object, name: str) -> Iterator[str]:
    if not (subcommands := getattr(command, "commands", {})):
        yield name
    for word, subcommand in subcommands.items():
        yield from _names(subcommand, f"{name} {word}")
