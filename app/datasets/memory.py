"""A version never changes, so what takes all of its rows to work out is worked out once."""

from collections.abc import Callable, Hashable
from functools import lru_cache
from typing import Any, TypeVar

from app.datasets.tables import DatasetVersion

T = TypeVar("T")


def remembered(version: DatasetVersion, what: Hashable, work_out: Callable[[], T]) -> T:
    """For small results, which the caller must not change."""
    box: list[T] = _box(version.id, version.created_at, what)  # An id alone could be of another database.
    if not box:
        box.append(work_out())
    return box[0]


@lru_cache(128)
def _box(*_: Hashable) -> list[Any]:
    return []
