"""The client's calls on /predict."""

from __future__ import annotations

from functools import cached_property, partial
from os import PathLike
from typing import TYPE_CHECKING, Any

from kitecast.client.datasets import DatasetCalls
from kitecast.client.link import path_of
from kitecast.client.models import ModelCalls
from kitecast.client.notices import warn, warn_of_forecast
from kitecast.errors import NoForecastError, NotFoundError

if TYPE_CHECKING:
    import pandas as pd

    from kitecast.series.grid import Grid
    from kitecast.types import Json

    Table = pd.DataFrame | str | PathLike[str] | Json

END = "end"


class ForecastCalls(DatasetCalls, ModelCalls):
    def predict(
        self,
        ref: str,
        history: Table | None = None,
        future: Table | None = None,
        *,
        options: Json | None = None,
        **fields: Any,
    ) -> pd.DataFrame:
        """A forecast by time, with its quantiles and `degraded`. The rest of the reply is in `attrs`.

        Without `history` it comes from the model's dataset: as of now, or with `issued_at="end"` as of the last
        reading. `options` say how to read files, and `fields` are the others of POST /predict.
        """
        from kitecast.client import frames

        reply = self.predict_json(ref, history, future, options=options, **fields)
        version = f"{reply['model']}@{reply['version']}"
        if version not in self._grids:
            self._grids[version] = frames.grid_of(self.model(version)["contract"])
        return frames.forecast_frame(reply, self._grids[version])

    def predict_json(
        self,
        ref: str,
        history: Table | None = None,
        future: Table | None = None,
        *,
        options: Json | None = None,
        **fields: Any,
    ) -> Json:
        """The same forecast as the server's reply. With tables that are dicts, it takes one request."""
        request = {"model": ref, "history": history, "future": future} | fields
        if not all(isinstance(table, dict | None) for table in (history, future)):
            from kitecast.client.inputs import Inputs
            from kitecast.inference.contract import Contract

            model = self.model(ref)
            inputs = Inputs(Contract(**model["contract"]), options, partial(self._dataset_options, model))
            request |= inputs.tables(history, future, fields.get("horizon"))
        if history is None and fields.get("issued_at") == END:
            request = {"archive": False} | request | {"issued_at": self._end_of_readings(self.model(ref))}
        try:
            # The archive stores a forecast that is asked for twice only once.
            reply: Json = self._link.call("POST", "/predict", json=request, repeatable=True)
        except NoForecastError as error:
            if error.code == "too_stale" and not fields.get("issued_at"):
                error.detail += f" An `issued_at` of {END!r} forecasts the steps after the last reading."
            raise
        warn_of_forecast(reply)
        return reply

    @cached_property
    def _grids(self) -> dict[str, Grid]:
        """By model version, which never changes."""
        return {}

    def _dataset_options(self, model: Json) -> Json:
        path, version = path_of("datasets", model["dataset"], "options"), model["dataset_version"]
        try:
            return dict(self._link.call("GET", path, params={"version": version}))
        except NotFoundError:
            warn([f"The dataset {model['dataset']!r} is gone, so files are read without the options of its upload."])
            return {}

    def _end_of_readings(self, model: Json) -> str:
        from kitecast.client.replay import moment_after
        from kitecast.inference.contract import Contract

        contract = Contract(**model["contract"])
        for start in (contract.trained_until, None):  # Most often, the rows since training are enough.
            if len(readings := self.rows(model["dataset"], start).filter([contract.target]).dropna(how="all")):
                return moment_after(contract, readings.index[-1].isoformat())
        raise NoForecastError("too_stale", f"The dataset has no reading of {contract.target!r}. Append some.")
