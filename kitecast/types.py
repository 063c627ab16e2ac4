"""Names for the array and model types that the whole library uses."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict

Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.integer[Any]]
Mask = NDArray[np.bool_]
Times = NDArray[np.datetime64]
Json = dict[str, Any]


class Record(BaseModel):
    """An immutable value that travels as JSON. A misspelt field is an error."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True)


def is_none(value: object) -> bool:
    """Return whether a value is None. `Field(exclude_if=is_none)` leaves such a field out of the JSON."""
    return value is None
