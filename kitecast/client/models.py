"""The client's calls on models. A `ref` is `name`, `name@3` or `name@alias`."""

from __future__ import annotations

from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING
from uuid import uuid4

from kitecast.client.link import Link, path_of

if TYPE_CHECKING:
    import pandas as pd

    from kitecast.types import Json

PARQUET = "application/vnd.apache.parquet"


class ModelCalls:
    _link: Link

    def model(self, ref: str) -> Json:
        return dict(self._link.call("GET", path_of("models", ref)))

    def models(self) -> list[Json]:
        """Each model's production version."""
        return self._link.items("/models")

    def versions(self, name: str) -> list[Json]:
        """Newest first."""
        return self._link.items(path_of("models", name, "versions"))

    def report(self, ref: str) -> Json:
        return dict(self._link.call("GET", path_of("models", ref, "report")))

    def holdout(self, ref: str) -> pd.DataFrame:
        """The out-of-sample forecasts that the model's scores come from, by time."""
        from kitecast.client import frames

        model = self.model(ref)
        reply = self._link.send("GET", path_of("models", exact_ref(model), "holdout"), headers={"Accept": PARQUET})
        return frames.holdout_frame(reply.content, frames.grid_of(model["contract"]))

    def promote(self, name: str, version: int, alias: str = "production") -> Json:
        """Point an alias at a version, with no comparison and no check of its contract."""
        path = path_of("models", name, "aliases", alias)
        return dict(self._link.call("PUT", path, json={"version": version}, repeatable=True))

    def rollback(self, name: str) -> Json:
        """Undo the latest promotion. Each call goes one further back."""
        return dict(self._link.call("POST", path_of("models", name, "rollback")))

    def download(self, ref: str, path: str | PathLike[str] = ".") -> Path:
        """Save the model file at `path`, or in that folder as NAME-VERSION.onnx. It appears whole or not at all."""
        model, file = self.model(ref), Path(path)
        if file.is_dir():
            file /= Path(f"{model['name']}-{model['version']}.onnx").name
        content = self._link.send("GET", path_of("models", exact_ref(model), "onnx")).content
        partial = file.with_name(f".{file.name}.{uuid4().hex[:8]}")
        try:
            partial.write_bytes(content)
            return partial.replace(file)
        finally:
            partial.unlink(missing_ok=True)

    def delete_model(self, ref: str) -> None:
        """`name@3` deletes that version. A bare name deletes them all."""
        self._link.send("DELETE", path_of("models", ref))


def exact_ref(model: Json) -> str:
    """One that still means this version after an alias has moved."""
    return f"{model['name']}@{model['version']}"
