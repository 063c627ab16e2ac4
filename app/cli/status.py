"""The `kitecast status` command."""

import typer

from app.cli.output import cell, show, show_list
from app.cli.remote import AsJson, Exit, Key, Url, connected

EXITS = {"ok": 0, "degraded": Exit.DEGRADED, "down": Exit.UNAVAILABLE}

commands = typer.Typer()


@commands.command()
def status(url: Url = None, key: Key = None, as_json: AsJson = False) -> None:
    """Show the server's health, workers and queue.

    The exit code is 10 if jobs cannot run, and 7 if the server or its database is down.
    """
    with connected(url, key, as_json) as client:
        found = client.status()
        parts = [f"{name.title()}: {cell(found[name])}" for name in ("status", "database", "broker") if found[name]]
        queue = ["Jobs: {running} running, {queued} queued".format_map(found["queue"])] if found["queue"] else []
        show(found, as_json, *parts, *queue)
        if not as_json:
            show_list(found["workers"], False, "host pid device job", "No worker is alive.")
    raise typer.Exit(EXITS[found["status"]])
