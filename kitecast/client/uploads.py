"""Sending a file or a DataFrame to a dataset."""

from __future__ import annotations

from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import orjson

from kitecast.client.link import Link, path_of, to_json
from kitecast.client.notices import warn

if TYPE_CHECKING:
    import pandas as pd

    from kitecast.types import Json

    Rows = pd.DataFrame | str | PathLike[str]

TIME_OPTIONS = ("stamps", "file_timezone")


def upload(link: Link, name: str, table: Rows, options: Json) -> Json:
    content = Path(table).read_bytes() if isinstance(table, str | PathLike) else _as_file(table, options)
    return _store(link, "POST", "/datasets", data=_form(options | {"name": name}), files={"file": content})


def append(link: Link, name: str, table: Rows, options: Json) -> Json:
    path, form = path_of("datasets", name, "rows"), _form(options)
    if isinstance(table, str | PathLike):
        return _store(link, "PATCH", path, data=form, files={"file": Path(table).read_bytes()})
    from kitecast.client import frames

    if frames.is_timed(frame := frames.flattened(table)):
        frames.check_periods(table, lambda: frames.grid_of(link.call("GET", path_of("datasets", name))).step)
        return _store(link, "PATCH", path, params=form, json=frames.to_cells(frame))
    return _store(link, "PATCH", path, data=form, files={"file": frames.to_parquet(frame)})


def declare(link: Link, name: str, meanings: dict[str, Json | None]) -> Json:
    return _store(link, "PATCH", path_of("datasets", name), json={"meanings": meanings})


def _as_file(table: pd.DataFrame, options: Json) -> bytes:
    from kitecast.client import frames

    frame = frames.flattened(table)
    # Later frames do not inherit the dataset's options, so a time option here would shift this one against them.
    if frames.is_timed(frame):
        frames.refuse_file_options([one for one in TIME_OPTIONS if options.get(one)])
    return frames.to_parquet(frame)


def _store(link: Link, method: str, path: str, **body: Any) -> Json:
    dataset = link.call(method, path, **body)
    warn(finding["detail"] for finding in dataset["findings"])
    return dataset


def _form(options: Json) -> dict[str, str]:
    def field(value: Any) -> str:
        if isinstance(value, list | tuple):
            return orjson.dumps([str(one) for one in value]).decode() if value else ""
        return to_json(value).decode() if isinstance(value, dict | bool) else str(value)

    return {name: field(value) for name, value in options.items() if value is not None}
