"""Detection of a file's format from its content rather than its name: Parquet, Excel, JSON or text."""

import re

from kitecast.series.reader.cells import Cells
from kitecast.series.reader.context import Context
from kitecast.series.reader.formats.delimited import delimited_cells
from kitecast.series.reader.formats.excel import OLE, ZIP, excel_cells, packed_archive
from kitecast.series.reader.formats.json_table import json_cells
from kitecast.series.reader.formats.parquet import parquet_cells

GZIP, PARQUET = b"\x1f\x8b", b"PAR1"
JSON_START = re.compile(rb'(?:\xef\xbb\xbf)?(?=\s*(?:\{\s*["}]|\[\s*[{\]]))')


def open_cells(data: bytes, context: Context) -> Cells:
    if data.startswith(PARQUET):
        return parquet_cells(data, context)
    if data.startswith((ZIP, OLE)):
        return excel_cells(data, context)
    if data.startswith(GZIP):
        raise packed_archive()
    if start := JSON_START.match(data):
        return json_cells(data[start.end() :])
    return delimited_cells(data, context, context.options.encoding, context.options.separator)
