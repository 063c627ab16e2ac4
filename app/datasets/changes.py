"""What makes a version: an upload, more rows, a join, new column names, or resampling.

Files are read before the write transaction starts, because on SQLite that shuts out every other writer.
"""

from dataclasses import replace

from app.datasets import station, storage
from app.datasets.schemas import (
    Change,
    ColumnsRequest,
    DatasetChanged,
    DatasetColumnsChanged,
    DatasetSettings,
    ForecastsStored,
    JoinForm,
    ResampleRequest,
    RowsForm,
    UploadForm,
)
from app.datasets.service import find_version, load_readings, load_rows, lock_latest, summarize, summary_fields
from app.datasets.tables import DatasetVersion
from app.db import Database
from kitecast.errors import ConflictError, InputError
from kitecast.series import amend
from kitecast.series.chunks import pack
from kitecast.series.export import to_columns
from kitecast.series.findings import Finding
from kitecast.series.forecasts import read_forecasts
from kitecast.series.grid import Step
from kitecast.series.join import join
from kitecast.series.options import ReadOptions
from kitecast.series.overview import overview_of
from kitecast.series.quality import inspect
from kitecast.series.read import Upload, read_file
from kitecast.series.reader.context import Context
from kitecast.series.readings import ISSUED, DatasetInfo, check_named
from kitecast.series.resample import resample
from kitecast.text import quoted
from kitecast.types import Json

PREVIEW_ROWS = 10


def upload(database: Database, form: UploadForm) -> DatasetChanged:
    if not form.dry_run:
        with database.read() as session:
            storage.check_name_is_free(session, form.name)
    rows = read_file(form.file.file.read(), Context(form.reading))
    settings = DatasetSettings(options=form.reading, read_as=rows.read_as, units=rows.units)
    settings = station.with_station(settings, form, rows.readings.info)
    change = Change(kind="upload", added=len(rows.readings), findings=tuple(rows.findings))
    reply = _start(database, form.name, rows, settings, change, dry_run=form.dry_run)
    reply.overview = overview_of(rows.readings) if form.overview else None
    return reply


def resample_dataset(database: Database, name: str, request: ResampleRequest) -> DatasetChanged:
    with database.read() as session:
        storage.check_name_is_free(session, request.name)
        version = find_version(session, name)
        source, units = load_rows(session, version), summarize(version).units
    step, joined = Step.parse(request.step), DatasetSettings(**version.settings).joined_steps
    readings, findings = resample(source, step, request.rules, units, joined, request.min_coverage)
    still_repeated = {column: own for column, own in joined.items() if Step.parse(own).mean_seconds > step.mean_seconds}
    settings = DatasetSettings(units=units, joined_steps=still_repeated)
    change = Change(kind="resample", added=len(readings), findings=tuple(findings))
    rows = Upload(readings, units, ReadOptions(), findings)
    return _start(database, request.name, rows, settings, change, dry_run=False)


def put_rows(database: Database, name: str, form: RowsForm, body: bytes, *, is_json: bool) -> DatasetChanged:
    with database.read() as session:
        version = find_version(session, name)
    info, settings = DatasetInfo(**version.info), DatasetSettings(**version.settings)
    if is_json:
        rows = amend.read_json_rows(body, form.reading, info, settings.read_as)
    else:
        rows = amend.read_file_rows(body, form.reading, settings.options, info, settings.read_as)
    change = Change(kind="rows", findings=tuple(rows.findings))
    return _lay_over(database, version, rows, change, new_columns=form.new_columns, dry_run=form.dry_run)


def put_forecasts(database: Database, name: str, cells: Json) -> ForecastsStored:
    with database.read() as session:
        seen = find_version(session, name)
    rows = read_forecasts(cells, DatasetInfo(**seen.info), DatasetSettings(**seen.settings).read_as.missing)
    chunks = pack(rows, seen.info["columns"])
    with database.write() as session:
        parent = lock_latest(session, name)
        _check_unchanged(seen, parent)
        info, settings = DatasetInfo(**parent.info), DatasetSettings(**parent.settings)
        version = storage.extend(session, parent, info, settings, Change(kind="forecasts"), chunks)
    return ForecastsStored(name=name, version=version.number, rows=len(rows), issues=rows.frame[ISSUED].nunique())


def join_onto(database: Database, name: str, form: JoinForm) -> DatasetChanged:
    if (form.file is None) == (form.dataset is None):
        raise InputError("invalid_request", "Give what to join as either `file` or `dataset`.")
    with database.read() as session:
        version = find_version(session, name)
        base = load_readings(session, version)
        if form.file:
            options = form.reading.over(ReadOptions(timezone=base.grid.timezone))
            other, repeated = read_file(form.file.file.read(), Context(options)), {}
        else:
            if given := form.reading.model_dump(exclude_none=True):
                raise InputError("invalid_request", f"{quoted(given)} only applies to a `file`. Leave it out.")
            stored = find_version(session, form.dataset or "")
            other = Upload(load_rows(session, stored), summarize(stored).units, ReadOptions(), [])
            repeated = DatasetSettings(**stored.settings).joined_steps
    if not form.overwrite and (shared := [column for column in other.readings.columns if column in base.columns]):
        raise InputError(
            "name_taken", f"The dataset already has {quoted(shared)}. `rename` or `drop` it, or say `overwrite=true`."
        )
    readings, findings = join(base, other.readings)
    change = Change(kind="join", findings=(*other.findings, *findings))
    rows = replace(other, readings=readings)
    own_step = other.readings.grid.step
    joined = {} if own_step == base.grid.step else dict.fromkeys(readings.columns, str(own_step))
    joined |= repeated
    return _lay_over(database, version, rows, change, new_columns=True, dry_run=form.dry_run, joined_steps=joined)


def change_columns(database: Database, name: str, request: ColumnsRequest) -> DatasetColumnsChanged:
    with database.write() as session:
        parent = lock_latest(session, name)
        before, settings = DatasetInfo(**parent.info), DatasetSettings(**parent.settings)
        info = before.renamed(request.rename)
        names = dict(zip(before.columns, info.columns, strict=True))
        check_named("units", [column for column in request.units if column not in names], info.columns)
        units: dict[str, str | None] = {names[column]: unit for column, unit in settings.units.items()}
        units |= {column if column in info.columns else names[column]: unit for column, unit in request.units.items()}
        # Files to append will still carry the names of the first one.
        in_files = request.rename | {old: names.get(new, new) for old, new in (settings.options.rename or {}).items()}
        update = {
            "options": settings.options.model_copy(update={"rename": in_files or None}),
            "units": {column: unit for column, unit in units.items() if unit},
            "joined_steps": {names[column]: step for column, step in settings.joined_steps.items()},
            "station": station.renamed(settings, before, names),
        }
        settings, findings = station.with_station(settings.model_copy(update=update), request, info), []
        if settings.station:
            stored = load_readings(session, parent)
            findings = station.check(settings, info, replace(stored, frame=stored.frame.rename(columns=names)))
        version = storage.extend(session, parent, info, settings, Change(kind="columns"), [])
        return DatasetColumnsChanged(**dict(summarize(version)), findings=findings)


def _start(
    database: Database, name: str, rows: Upload, settings: DatasetSettings, change: Change, *, dry_run: bool
) -> DatasetChanged:
    info, faults = rows.readings.info, inspect(rows.readings)
    faults += station.check(settings, info, rows.readings)
    if not dry_run:
        chunks = pack(rows.readings, info.columns)
        with database.write() as session:
            storage.create(session, name, info, settings, change, chunks)
    return _reply(name, 1, info, settings, change, rows, faults, dry_run=dry_run)


def _lay_over(
    database: Database,
    seen: DatasetVersion,
    rows: Upload,
    change: Change,
    *,
    new_columns: bool,
    dry_run: bool,
    joined_steps: dict[str, str] | None = None,
) -> DatasetChanged:
    """The rows were read for the version `seen`. Others may have been added since."""
    name, readings = seen.dataset.name, rows.readings
    with database.read() if dry_run else database.write() as session:
        parent = find_version(session, name) if dry_run else lock_latest(session, name)
        before, settings = DatasetInfo(**parent.info), DatasetSettings(**parent.settings)
        _check_unchanged(seen, parent)
        station.check_not_derived(settings, readings.columns)
        amend.check_fits(readings, before, new_columns=new_columns)
        nearby = load_readings(session, parent, amend.surroundings(readings))
        nearby = nearby.of_series(readings.info.series) if before.series else nearby
        added, findings = amend.compare(readings, nearby, before)
        info = before.including(readings.info, added)
        units, joined = amend.merge_units(settings.units, rows.units, readings), settings.joined_steps
        if joined_steps is not None:
            joined = {column: step for column, step in joined.items() if column not in readings.columns} | joined_steps
        settings = settings.model_copy(update={"units": units, "joined_steps": joined})
        findings += station.check_rows(settings, info, readings, nearby)
        counts = {"added": added, "updated": len(readings) - added, "findings": (*change.findings, *findings)}
        change = change.model_copy(update=counts)
        if not dry_run:
            storage.extend(session, parent, info, settings, change, pack(readings, info.columns))
        number = parent.number + 1
    return _reply(name, number, info, settings, change, rows, amend.faults_among(readings, nearby), dry_run=dry_run)


def _check_unchanged(seen: DatasetVersion, latest: DatasetVersion) -> None:
    if latest.dataset_id != seen.dataset_id or not DatasetInfo(**latest.info).has_columns_of(DatasetInfo(**seen.info)):
        raise ConflictError(
            "dataset_changed", f"{seen.dataset.name!r} was replaced or its columns renamed just now. Try again."
        )


def _reply(
    name: str,
    number: int,
    info: DatasetInfo,
    settings: DatasetSettings,
    change: Change,
    rows: Upload,
    faults: list[Finding],
    *,
    dry_run: bool,
) -> DatasetChanged:
    return DatasetChanged(
        **summary_fields(name, number, info, settings),
        findings=[*change.findings, *faults],
        read_as=rows.read_as.model_dump(exclude_none=True),
        added=change.added,
        updated=change.updated,
        dry_run=dry_run,
        preview=to_columns(rows.readings.take(slice(PREVIEW_ROWS))),
    )
