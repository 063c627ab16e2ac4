"""The task that scores a lineup on the holdout, with members, weights and calibration that never saw it."""

from dataclasses import dataclass

import numpy as np
import orjson
import pandas as pd
import torch

from kitecast.inference.totals import Totals
from kitecast.jobs.bench import Artifacts, Bench
from kitecast.jobs.day_ahead import delivered
from kitecast.jobs.holdout import WORKING_COLUMNS, holdout_origins, holdout_table
from kitecast.jobs.lineup import Pick
from kitecast.jobs.orders import AssessOrders
from kitecast.jobs.plan import Plan
from kitecast.jobs.recalibrating import recalibrate
from kitecast.jobs.sections import kind_section
from kitecast.jobs.split import Span
from kitecast.jobs.tasks import Done, Outcome, Task
from kitecast.series.grid import DAY_S
from kitecast.training.calibration import calibrate
from kitecast.training.examples import Examples
from kitecast.training.forecaster import Forecaster
from kitecast.training.forecasts import Forecasts, pack
from kitecast.training.insight import importance, looks
from kitecast.training.lesson import Lesson
from kitecast.training.report import make_report, score_totals
from kitecast.training.windows import Source
from kitecast.types import Json


@dataclass(frozen=True)
class Tested:
    """One span of the holdout, and the model that forecast it."""

    lesson: Lesson
    source: Source
    model: Forecaster
    picks: list[Pick]
    examples: Examples
    table: pd.DataFrame
    totals: Totals | None


def assess(bench: Bench, task: Task, orders: AssessOrders, artifacts: Artifacts) -> Done:
    plan, setup = bench.plan, bench.plan.setups[task.candidate]
    lineup, evidence = orders.lineup, Forecasts.loads(artifacts[orders.selection])
    tables, totals = [], []
    for span, fits in zip(plan.split.holdout, orders.fits, strict=True):
        lesson = bench.lesson(setup, span.start)
        factors = calibrate(evidence, plan.levels, setup.layout.span)
        model = bench.forecaster(setup, lesson, lineup, fits, artifacts, factors)
        latest = _test(bench, span, lesson, model, [lineup.picks[position] for position in fits], evidence)
        tables.append(latest.table)
        totals.append(latest.totals)
        # Whatever is fitted after this span, the final model included, may be calibrated on it too.
        later = lesson.validation(span.stop)
        evidence = Forecasts.join([evidence, Forecasts.of(later, model.predict(later)[1].numpy())])
    report, table = _report(bench, tables, totals, latest)

    factors = calibrate(evidence, plan.levels, setup.layout.span)
    latest.model.factors = torch.from_numpy(factors)
    final_totals = _learn_totals(plan, latest.model, evidence)
    # A total's interval is in proportion to the steps' widths, so it is widened with them.
    if plan.misses and (live := recalibrate(bench, latest.lesson, latest.model, plan.misses)):
        factors, report["live_calibration"] = live
    stored = table.drop(columns=[*WORKING_COLUMNS, *(pick.name for pick in lineup.picks)], errors="ignore")
    arrays = {
        "factors": factors,
        "totals": np.frombuffer(orjson.dumps(final_totals and final_totals.model_dump()), np.uint8),
        "report": np.frombuffer(orjson.dumps(report), np.uint8),
        "holdout": np.frombuffer(stored.to_parquet(), np.uint8),
    }
    return Done(Outcome(status="complete"), pack(arrays))


def _test(
    bench: Bench, span: Span, lesson: Lesson, model: Forecaster, picks: list[Pick], evidence: Forecasts
) -> Tested:
    source = lesson.source_until(len(bench.panel))
    examples = lesson.cut(source, *holdout_origins(bench, source, span))
    by_member, blended = model.predict(examples)
    table = holdout_table(bench, source, examples, model.calibrated(blended, examples.leads).numpy())
    medians = by_member[..., len(bench.plan.levels) // 2].flatten(0, 1).numpy()
    table = table.join(pd.DataFrame(medians, columns=[pick.name for pick in picks]))
    return Tested(lesson, source, model, picks, examples, table, _learn_totals(bench.plan, model, evidence))


def _report(
    bench: Bench, tables: list[pd.DataFrame], totals: list[Totals | None], latest: Tested
) -> tuple[Json, pd.DataFrame]:
    """Also returns the rows that were scored. Importance, attention and gates are those of the latest fit."""
    plan, layout, length = bench.plan, latest.lesson.layout, bench.plan.spec.horizon
    count, summed = sum(map(len, tables)) // length, tables
    if gate := plan.spec.gate:
        tables, length = [delivered(gate, bench.panel, one) for one in tables], DAY_S // bench.panel.grid.step.seconds
        summed = [one[one.groupby(["code", "position"])["lead"].transform("size") == length] for one in tables]
    table = pd.concat(tables, ignore_index=True)
    report = make_report(table, plan.quantiles, {pick.name: table[pick.name].to_numpy() for pick in latest.picks})
    months = latest.table["month"].to_numpy()[:: layout.horizon]
    for entry, pick, member in zip(report["members"], latest.picks, latest.model.members, strict=True):
        entry |= pick.model_dump(include={"trial", "architecture", "params", "epochs", "weight"})
        entry |= looks(member, latest.examples, months, list(layout.groups))  # type: ignore[arg-type]
    first, last = bench.panel.grid.format(bench.panel.times[[plan.split.holdout[0].start, -1]])
    series, origins = latest.examples.series.numpy(), latest.examples.origin.numpy()
    report |= {
        "holdout": {"start": first, "end": last, "forecasts": count},
        "naive_lag": layout.naive_lag,
        "total": score_totals(summed, totals, plan.quantiles, length),
        "importance": importance(latest.model, latest.lesson, latest.source, series, origins),
        "by_fit": [
            {"start": one["origin"].iloc[0]} | make_report(one, plan.quantiles, {})["overall"]
            for one in tables
            if len(tables) > 1
        ],
    }
    return report | kind_section(plan, bench.panel, table), table


def _learn_totals(plan: Plan, model: Forecaster, evidence: Forecasts) -> Totals | None:
    quantiles = model.calibrated(torch.from_numpy(evidence.quantiles), torch.from_numpy(evidence.leads)).numpy()
    return Totals.learn(
        evidence.actual - quantiles[..., len(plan.levels) // 2],
        quantiles[..., plan.chosen],
        evidence.leads - plan.spec.gap,
        plan.quantiles,
        non_negative=model.features.layout.non_negative,
    )
