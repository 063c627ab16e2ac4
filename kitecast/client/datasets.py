"""The client's calls on datasets."""

from __future__ import annotations

from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import orjson

from kitecast.client.link import Link, json_of, path_of
from kitecast.client.notices import warn
from kitecast.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

    from kitecast.types import Json

PAGE_ROWS = 100_000
TIME_OPTIONS = ("stamps", "file_timezone")


class DatasetCalls:
    _link: Link

    def upload(self, name: str, table: pd.DataFrame | str | PathLike[str], **options: Any) -> Json:
        """Make a dataset of a DataFrame or a file. `options` are those of POST /datasets, such as `timezone`."""
        if isinstance(table, str | PathLike):
            content = Path(table).read_bytes()
        else:
            from kitecast.client import frames

            frame = frames.flattened(table)
            # Later frames are not read by the dataset's options, so one of these would leave them a step or more off.
            if frames.is_timed(frame) and (given := [one for one in TIME_OPTIONS if options.get(one)]):
                raise InputError(
                    "invalid_request",
                    f"`{given[0]}` only applies to a file. A DataFrame's times start their intervals and carry their "
                    "own zone: shift or localize them.",
                )
            content = frames.to_parquet(frame)
        return self._store("POST", "/datasets", data=_form(options | {"name": name}), files={"file": content})

    def append(self, name: str, table: pd.DataFrame | str | PathLike[str], **options: Any) -> Json:
        """Add or correct rows. NaN clears a stored value. A file inherits the options of the dataset's first."""
        path, form = path_of("datasets", name, "rows"), _form(options)
        if isinstance(table, str | PathLike):
            return self._store("PATCH", path, data=form, files={"file": Path(table).read_bytes()})
        from kitecast.client import frames

        if frames.is_timed(frame := frames.flattened(table)):
            return self._store("PATCH", path, params=form, json=frames.to_cells(frame))
        return self._store("PATCH", path, data=form, files={"file": frames.to_parquet(frame)})

    def rows(
        self,
        name: str,
        start: object = None,
        end: object = None,
        *,
        series: list[str] | None = None,
        version: int | None = None,
    ) -> pd.DataFrame:
        """All rows by time, or those of the steps that begin from `start` to `end`."""
        from kitecast.client import frames

        dataset = self._link.call("GET", path_of("datasets", name, "options"), params={"version": version})
        query = {"start": start, "end": end, "series": series, "version": version, "limit": PAGE_ROWS}
        reply = self._link.send("GET", path_of("datasets", name, "rows"), params=query)
        pages = [json_of(reply)]
        while following := reply.links.get("next"):
            reply = self._link.send("GET", following["url"])
            pages.append(json_of(reply))
        return frames.rows_frame(pages, frames.grid_of(dataset), dataset["text_columns"])

    def dataset(self, name: str) -> Json:
        return dict(self._link.call("GET", path_of("datasets", name)))

    def datasets(self) -> list[Json]:
        return self._link.items("/datasets")

    def delete_dataset(self, name: str) -> None:
        self._link.send("DELETE", path_of("datasets", name))

    def _store(self, method: str, path: str, **body: Any) -> Json:
        dataset: Json = self._link.call(method, path, **body)
        warn(finding["detail"] for finding in dataset["findings"])
        return dataset


def _form(options: Json) -> dict[str, str]:
    def field(value: Any) -> str:
        if isinstance(value, list | tuple):
            return orjson.dumps([str(one) for one in value]).decode() if value else ""
        return orjson.dumps(value).decode() if isinstance(value, dict | bool) else str(value)

    return {name: field(value) for name, value in options.items() if value is not None}
