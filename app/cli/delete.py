"""The `kitecast delete` command."""

import re
from enum import StrEnum
from typing import Annotated

import typer

from app.cli.output import show
from app.cli.remote import AsJson, Key, Url, connected
from kitecast.text import printable

commands = typer.Typer()


class Kind(StrEnum):
    DATASET = "dataset"
    JOB = "job"
    MODEL = "model"


@commands.command()
def delete(
    kind: Kind,
    name: Annotated[str, typer.Argument(help="A name, a job's number, or NAME@VERSION for one version of a model.")],
    yes: Annotated[bool, typer.Option("--yes", help="Do not ask first.")] = False,
    url: Url = None,
    key: Key = None,
    as_json: AsJson = False,
) -> None:
    """Delete a dataset, a job or a model, for good."""
    if kind is Kind.JOB and not re.fullmatch(r"[0-9]{1,10}", name):
        raise typer.BadParameter(f"{name!r:.80} is not a job's number. See `kitecast jobs`.", param_hint="NAME")
    whole = "" if kind is Kind.JOB or "@" in name else ", with all its versions"
    if not yes:
        typer.confirm(printable(f"Delete {kind} {name}{whole}?"), abort=True, err=True)
    with connected(url, key, as_json) as client:
        match kind:
            case Kind.DATASET:
                client.delete_dataset(name)
            case Kind.JOB:
                client.delete_job(int(name))
            case Kind.MODEL:
                client.delete_model(name)
        show({"deleted": name}, as_json, f"Deleted {kind} {name}{whole}.")
