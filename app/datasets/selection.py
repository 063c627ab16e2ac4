"""The rows that a request asks for. One page of them can be read without loading the others."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from sqlalchemy.orm import Session

from app.datasets import service
from app.datasets.tables import DatasetVersion
from kitecast.series.chunks import unpack
from kitecast.series.readings import DatasetInfo, Readings
from kitecast.types import Ints, Times

ROWS_PER_MARK = 1000


class PageIndex(NamedTuple):
    """Some times of a selection, each with the number of rows that come before it."""

    total: int
    times: Times
    rows_before: Ints


@dataclass(frozen=True)
class Selection:
    span: service.Span
    series: tuple[str, ...] = ()
    forecasts: bool = False
    """Whether to select the stored forecasts in place of the readings."""

    def rows(self, session: Session, version: DatasetVersion) -> Readings:
        if self.forecasts:
            return self._of_series(service.load_stored(session, version, self.span, forecasts=True))
        return self._of_series(service.load_rows(session, version, self.span))

    def page(self, session: Session, version: DatasetVersion, offset: int, limit: int) -> tuple[Readings, int]:
        """Return one page of the rows, and how many rows there are in all."""
        total, times, rows_before = service.cached(version, self, lambda: self._index(session, version))
        first = np.searchsorted(rows_before, offset, "right") - 1
        last = min(int(np.searchsorted(rows_before, offset + limit)), len(times) - 1)
        skipped = offset - rows_before[first]
        rows = replace(self, span=(times[first], times[last])).rows(session, version)
        return rows.take(slice(skipped, skipped + limit)), total

    def _index(self, session: Session, version: DatasetVersion) -> PageIndex:
        """Index the start of the span, every thousandth row, and the end of the span."""
        keys_only = DatasetInfo(**version.info).model_copy(update={"columns": ()})
        chunks = service.load_chunks(session, version, self.span, forecasts=self.forecasts)
        times = self._of_series(unpack(chunks, keys_only).between(*self.span)).times
        marked = np.concatenate([self.span[:1], times[::ROWS_PER_MARK], self.span[1:]])
        return PageIndex(len(times), marked, np.searchsorted(times, marked))

    def _of_series(self, rows: Readings) -> Readings:
        return rows.of_series(self.series) if self.series else rows
