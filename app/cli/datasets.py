"""The commands for datasets."""

from typing import Annotated, Any

import typer

from app.cli.output import cell, show, show_json, show_list, show_table
from app.cli.remote import AsJson, File, Key, ReadOptions, Url, connected, read_options, request_fields

commands = typer.Typer()

DryRun = Annotated[bool, typer.Option("--dry-run", help="Show how the file is read, and store nothing.")]


@commands.command()
def upload(
    name: str,
    file: File,
    timezone: Annotated[str | None, typer.Option(help="The site's zone, such as Asia/Shanghai.")] = None,
    option: ReadOptions = None,
    dry_run: DryRun = False,
    url: Url = None,
    key: Key = None,
    as_json: AsJson = False,
) -> None:
    """Make a dataset of a CSV, Excel, Parquet or JSON file."""
    options = read_options(option, timezone=timezone, dry_run=dry_run or None)
    with connected(url, key, as_json) as client:
        _show_change(client.upload(name, file, **options), as_json)


@commands.command()
def append(
    name: str,
    file: File,
    option: ReadOptions = None,
    dry_run: DryRun = False,
    url: Url = None,
    key: Key = None,
    as_json: AsJson = False,
) -> None:
    """Add a file's rows to a dataset, or correct stored ones."""
    options = read_options(option, dry_run=dry_run or None)
    with connected(url, key, as_json) as client:
        _show_change(client.append(name, file, **options), as_json)


@commands.command()
def datasets(url: Url = None, key: Key = None, as_json: AsJson = False) -> None:
    """List the datasets."""
    with connected(url, key, as_json) as client:
        columns = "name version rows step timezone start end"
        show_list(client.datasets(), as_json, columns, "There are no datasets. `kitecast upload` makes one.")


@commands.command()
def columns(name: str, url: Url = None, key: Key = None, as_json: AsJson = False) -> None:
    """Show what each column of a dataset means. A question mark follows each guess."""
    with connected(url, key, as_json) as client:
        _show_meanings(client.dataset(name), as_json)


@commands.command()
def declare(
    name: str,
    column: str,
    parts: Annotated[
        list[str],
        typer.Argument(
            metavar="PART=VALUE...",
            help="Any of quantity, unit, min, max, missing_codes (a JSON list) and aggregation. null withdraws one.",
        ),
    ],
    url: Url = None,
    key: Key = None,
    as_json: AsJson = False,
) -> None:
    """Declare what a column means, in place of what was guessed."""
    if wrong := [part for part in parts if "=" not in part]:
        raise typer.BadParameter(f"{wrong[0]!r} is not PART=VALUE, such as unit=MW.")
    declaration = request_fields(parts)
    with connected(url, key, as_json) as client:
        _show_meanings(client.declare(name, {column: declaration}), as_json)


def _show_meanings(dataset: dict[str, Any], as_json: bool) -> None:
    if as_json:
        show_json(dataset)
    else:
        show_table(_meanings_table(dataset["meanings"]))


def _meanings_table(meanings: dict[str, dict[str, Any]]) -> dict[str, list[str]]:
    def shown(meaning: dict[str, Any], part: str) -> str:
        value = meaning[part]
        numbers = value if isinstance(value, list) else [value] if isinstance(value, float) else None
        text = cell(value) if numbers is None else ", ".join(f"{number:.12g}" for number in numbers)
        return f"{text}?" if text and part in meaning["guessed"] else text

    parts = [part for part in next(iter(meanings.values())) if part != "guessed"]
    return {"column": list(meanings)} | {part: [shown(one, part) for one in meanings.values()] for part in parts}


def _show_change(dataset: dict[str, Any], as_json: bool) -> None:
    if dataset["dry_run"] and not as_json:
        show_table(dataset["preview"])
        show_table(_meanings_table(dataset["meanings"]))
    lines = [
        "{name}, version {version}: {added:,} rows added and {updated:,} updated.".format_map(dataset),
        "It has {rows:,} rows at a step of {step}, from {start} to {end}.".format_map(dataset),
        *(f"{name.title()}: {cell(dataset[name])}" for name in ("timezone", "columns", "series") if dataset[name]),
    ]
    if dataset["dry_run"]:
        lines += [f"Read as: {cell(dataset['read_as'])}", "This was a dry run. Nothing was stored."]
    show(dataset, as_json, *lines)
