"""Prints one sheet of the Excel workbook on standard input: a line of JSON that describes it, then its rows as CSV.

This runs as a process of its own and imports nothing of Kitecast. A sheet is read into one dense block of memory, so
a tiny file with a cell far from its table takes gigabytes, and turning cells into text would hold the server's GIL.
"""

import csv
import io
import json
import sys

from python_calamine import CalamineSheet, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

MOST_MEMORY_BYTES = 3 * 2**30
SAMPLED_ROWS = 200


def main(most_cells: int, wanted: str) -> None:
    if sys.platform == "linux":
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_AS, (MOST_MEMORY_BYTES, MOST_MEMORY_BYTES))
    book = CalamineWorkbook.from_filelike(io.BytesIO(sys.stdin.buffer.read()))
    names = [
        sheet.name
        for sheet in book.sheets_metadata
        if sheet.typ == SheetTypeEnum.WorkSheet and (sheet.visible == SheetVisibleEnum.Visible or sheet.name == wanted)
    ]
    if wanted and wanted not in names:
        print(json.dumps({"sheets": names, "sheet": None}))
        return
    sheet = _open(book, wanted or _first_with_data(book, names))
    rows, columns = (last + 1 for last in sheet.end or (0, 0))
    print(json.dumps({"sheets": names, "sheet": sheet.name, "rows": rows, "columns": columns}))
    if rows * columns <= most_cells:
        cells = sheet.to_python(skip_empty_area=False)
        csv.writer(sys.stdout).writerows([_text(cell) for cell in row] for row in cells)


def _open(book: CalamineWorkbook, name: str) -> CalamineSheet:
    return book.get_sheet_by_name(name, load_merged_cells=False)


def _first_with_data(book: CalamineWorkbook, names: list[str]) -> str:
    """Return the first sheet that holds data, skipping a cover sheet or notes."""
    if len(names) == 1:
        return names[0]
    heads = (_open(book, name).to_python(nrows=SAMPLED_ROWS) for name in names)
    rows_of_figures = [sum(any(not isinstance(cell, str) for cell in row) for row in head) for head in heads]
    return next(name for name, rows in zip(names, rows_of_figures, strict=True) if 2 * rows >= max(rows_of_figures))


def _text(cell: object) -> str:
    if isinstance(cell, float):
        return repr(cell).removesuffix(".0")
    # Excel holds the time 24:00 as a duration of one day, or as midnight on the first day of its calendar.
    text = " ".join(str(cell).split())
    return "24:00" if text in ("1 day, 0:00:00", "1900-01-01", "1900-01-01 00:00:00") else text


if __name__ == "__main__":
    main(int(sys.argv[1]), json.loads(sys.argv[2]))
