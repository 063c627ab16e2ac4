"""Named arrays as one npz file, without pickle. Tasks and refreshes pass their results on in this form."""

import io
from collections.abc import Mapping
from typing import Any

import numpy as np


def dump_arrays(arrays: dict[str, np.ndarray]) -> bytes:
    buffer = io.BytesIO()
    np.savez(buffer, allow_pickle=False, **arrays)
    return buffer.getvalue()


def load_arrays(data: bytes) -> dict[str, np.ndarray]:
    return dict(np.load(io.BytesIO(data), allow_pickle=False))


def prefixed(prefix: str, arrays: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Return the arrays under names that let several groups share one file."""
    return {f"{prefix}/{name}": values for name, values in arrays.items()}


def unprefixed(prefix: str, arrays: Mapping[str, np.ndarray]) -> dict[str, Any]:
    return {name.partition("/")[2]: values for name, values in arrays.items() if name.startswith(f"{prefix}/")}
