"""Small generated series, and the library's parts set up on them."""

from dataclasses import replace

import numpy as np
import torch

from kitecast.jobs.execution.context import JobContext
from kitecast.jobs.planning.plan import make_plan
from kitecast.jobs.spec import JobSpec
from kitecast.series.grid import Grid, Step
from kitecast.series.panel import Panel

torch.set_num_threads(1)

QUICK = {"population": 1, "iterations": 1, "folds": 1, "ranges": {"epochs": 6, "dense": 32}}


def panel_of(columns, step="PT1H", start="2024-01-01", timezone=None, **fields):
    values = np.stack([np.atleast_2d(column) for column in columns.values()], axis=-1).astype(float)
    return Panel(Grid(Step.parse(step), timezone), np.datetime64(start, "s"), tuple(columns), values, **fields)


def hourly_load(days=60, seed=0):
    """A daily shape, plus 10 for each degree of a temperature that wanders, plus noise of deviation 3."""
    rng = np.random.default_rng(seed)
    hours = np.arange(24 * days)
    temperature = 15 + np.convolve(rng.normal(0, 1.2, len(hours) + 11), np.ones(12), "valid")
    load = 500 + 80 * np.sin(2 * np.pi * hours / 24) + 10 * temperature + rng.normal(0, 3, len(hours))
    return panel_of({"load": load, "temperature": temperature, "noise": rng.normal(size=len(hours))})


def load_spec(**fields):
    usual = {"kind": "load", "target": "load", "horizon": 24, "future_covariates": ["temperature"], "lookback": 48}
    return JobSpec.model_validate(usual | {"search": QUICK} | fields)


def changed(panel, change):
    values = panel.values.copy()
    change(values)
    return replace(panel, values=values)


def context_for(spec, panel):
    """Return the job's context, its one candidate, and the training set of the first validation span."""
    context = JobContext(make_plan(spec, panel), panel, "cpu")
    (candidate,) = context.plan.candidates
    return context, candidate, context.training_set(candidate, context.plan.split.folds[0].start)


def request_at(contract, panel, origin):
    """The /predict body whose history ends just before row `origin`."""

    def table(names, rows):
        values = panel.select(names).values[0, rows].T
        cells = {
            name: [None if np.isnan(v) else v for v in column.tolist()]
            for name, column in zip(names, values, strict=True)
        }
        return {"timestamp": panel.grid.format(panel.times[rows])} | cells

    body = {"history": table(contract.history_columns, slice(origin - contract.lookback, origin))}
    if contract.future_columns:
        body["future"] = table(contract.future_columns, slice(origin, origin + contract.span))
    return body
