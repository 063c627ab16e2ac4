"""A reply as one table."""

from typing import Any

import numpy as np

from kitecast.types import Json


def columns_of(reply: Json) -> dict[str, Any]:
    """With a row for each series and step."""
    columns: Json = {name: reply[name] for name in ("timestamp", "series", "forecast") if name in reply}
    columns |= {f"q{level}": values for level, values in reply["quantiles"].items()}
    columns |= {f"exceeds_{threshold}": values for threshold, values in reply.get("exceedance", {}).items()}
    degraded = np.full(len(reply["timestamp"]), reply["degraded"])
    return columns | {"degraded": np.isin(reply["series"], reply["degraded_series"]) if "series" in reply else degraded}
