"""Writing a forecast's reply as JSON or CSV."""

import numpy as np
import orjson
import pyarrow as pa

from kitecast.inference.reply import columns_of
from kitecast.series.export import csv_header, csv_rows
from kitecast.types import Json

JSON, CSV = "application/json", "text/csv"


def to_json(reply: Json) -> bytes:
    return orjson.dumps(reply, option=orjson.OPT_SERIALIZE_NUMPY)


def to_csv(reply: Json) -> bytes:
    columns, reasons = columns_of(reply), " ".join(reason["code"] for reason in reply.get("degraded_reasons", ()))
    count = len(reply["timestamp"])
    columns["degraded_reasons"] = np.where(columns["degraded"], reasons or "missing_readings", "")
    columns |= {name: [reply[name]] * count for name in ("model", "version", "revision") if name in reply}
    return csv_header(columns) + csv_rows(pa.table(columns))
