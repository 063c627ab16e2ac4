"""The last task: the job's result and, for a training job, its model file."""

from importlib.metadata import version

import numpy as np
import orjson

from kitecast.inference.contract import Contract
from kitecast.inference.profiles import learn_profiles
from kitecast.inference.totals import Totals
from kitecast.jobs.bench import Artifacts, Bench
from kitecast.jobs.orders import Entry, FinishOrders
from kitecast.jobs.station import from_raw_weather
from kitecast.jobs.tasks import Done, Outcome, Product
from kitecast.training.export import Served, export, run, verify
from kitecast.training.forecasts import unpack
from kitecast.training.lesson import Lesson
from kitecast.training.quantize import quantize
from kitecast.types import Json

LIBRARIES = ("torch", "lightgbm", "onnx", "onnxruntime", "numpy", "holidays")
VERIFIED_WINDOWS, QUANTIZED_WINDOWS = 7, 200
MOST_QUANTIZED_LOSS = 0.01


def finish(bench: Bench, orders: FinishOrders, artifacts: Artifacts) -> Done:
    plan, entries = bench.plan, orders.entries
    assessments = [unpack(artifacts[entry.assessment]) for entry in entries]
    reports = [orjson.loads(one["report"].tobytes()) for one in assessments]
    results: list[Json] = [
        {"metrics": report["overall"], "report": report, "search": entry.search}
        for report, entry in zip(reports, entries, strict=True)
    ]
    common: Json = {
        "warnings": plan.calendar.warnings(bench.panel.grid, bench.panel.times)
        + bench.foresight.warnings(plan.split.holdout[0].start),
        "libraries": {name: version(name) for name in LIBRARIES},
    }
    for setup, entry in zip(plan.setups, entries, strict=True):
        if hurried := ", ".join(f"{name} to {share:.0%}" for name, share in entry.hurried.items()):
            whose = f" for {setup.name!r}" if plan.spec.type == "compare" else ""
            common["warnings"].append(
                f"Time ran short{whose}, and cut the training of {hurried}. Raise `time_budget_s`."
            )
    if station := bench.panel.station:
        common["warnings"] += station.days.warnings() if station.column in bench.panel.columns else station.days.doubts
    if plan.spec.type == "compare":
        names = [setup.name for setup in plan.setups]
        table = [{"name": name} | result["metrics"] for name, result in zip(names, results, strict=True)]
        product = Product({"table": table, "candidates": dict(zip(names, results, strict=True))} | common)
        return Done(Outcome(status="complete"), product=product)

    result, file = results[0] | common, None
    if (skill := result["metrics"]["skill"]) is not None and skill < 0:
        result["warnings"].append(f"On the holdout, the model's MAE is {-skill:.0%} above the naive forecast's.")
    if plan.spec.type == "train":
        file, result["export"], notes = _model_file(bench, entries[0], assessments[0], artifacts)
        result["warnings"] += notes
    return Done(Outcome(status="complete"), product=Product(result, file, assessments[0]["holdout"].tobytes()))


def _model_file(
    bench: Bench, entry: Entry, assessment: dict[str, np.ndarray], artifacts: Artifacts
) -> tuple[bytes, Json, list[str]]:
    (setup,) = bench.plan.setups
    lesson, lineup = bench.lesson(setup, len(bench.panel)), entry.lineup
    factors, totals = assessment["factors"], orjson.loads(assessment["totals"].tobytes())
    contract = from_raw_weather(make_contract(bench, lesson, totals and Totals.model_validate(totals)), bench.panel)
    model = Served(bench.forecaster(setup, lesson, lineup, entry.fits, artifacts, factors), bench.plan.chosen)
    series, origins = lesson.source.origins(0)
    picks = np.random.default_rng(0).choice(len(origins), QUANTIZED_WINDOWS)
    series, origins = series[picks], origins[picks]
    windows = lesson.source.windows(series[:VERIFIED_WINDOWS], origins[:VERIFIED_WINDOWS])
    file = export(model, contract, windows)
    windows.blank(list(range(1, len(contract.input_columns))), slice(1, 2))
    facts: Json = {"difference_from_torch": verify(file, model, windows), "quantized": False}

    if setup.method.quantize:
        small, windows = quantize(file), lesson.source.windows(series, origins)
        actual = lesson.source.actual(series, origins, np.arange(contract.gap, contract.span))
        full_mae, small_mae = (float(np.nanmean(np.abs(run(one, windows)[0] - actual))) for one in (file, small))
        loss = small_mae / max(full_mae, 1e-30) - 1
        facts |= {"quantized": loss <= MOST_QUANTIZED_LOSS, "quantized_loss": loss, "unquantized_bytes": len(file)}
        file = small if facts["quantized"] else file

    notes = []
    if faulty := int((np.isnan(lesson.source.actuals) & ~np.isnan(lesson.source.values[:, 0])).sum()):
        notes.append(f"{faulty} readings of {contract.target!r} were spikes or stuck, and were not learned or scored.")
    if lost := len(lineup.picks) - len(entry.fits):
        notes.append(f"{lost} of {len(lineup.picks)} members could not be refitted, and the others took their weight.")
    return file, facts | {"bytes": len(file)}, notes


def make_contract(bench: Bench, lesson: Lesson, totals: Totals | None) -> Contract:
    panel, spec, layout = bench.panel, bench.plan.spec, lesson.layout
    step = panel.grid.step
    return Contract(
        kind=spec.kind,
        target=spec.target,
        step=str(step),
        timezone=panel.grid.timezone,
        phase_s=int(panel.start.astype("M8[s]").astype(int)) % step.seconds if step.seconds else 0,
        horizon=layout.horizon,
        gap=layout.gap,
        lookback=layout.lookback,
        history_columns=layout.columns,
        future_columns=spec.future_covariates,
        quantiles=bench.plan.quantiles,
        series=panel.series,
        categories=panel.categories,
        calendar=bench.plan.calendar,
        profiles=learn_profiles(panel, layout.lookback, lesson.faults),
        totals=totals,
        gate=spec.gate,
        naive_lag=layout.naive_lag,
        trained_until=panel.grid.format(panel.times[-1:])[0],
    )
