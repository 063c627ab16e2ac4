"""How much the 80% interval covers, in a job's own report and in the time after it, by length of history.

Each job is trained on a stretch that ends at a random row, before the test spans of `benchmarks.accuracy`.
"""

from dataclasses import replace

import numpy as np
import pandas as pd
import torch

from benchmarks.harness import arguments
from kitecast.evaluation.metrics import pinball
from kitecast.inference import Predictor
from kitecast.jobs.local import run_job
from kitecast.jobs.planning.gate import gate_origins
from kitecast.jobs.spec import JobSpec
from kitecast.lifecycle.backtest import replay
from kitecast.series.grid import DAY_S
from kitecast.series.read import read_panel

DECILES = [tenth / 10 for tenth in range(1, 10)]
DAY_AHEAD = {"kind": "load", "gate": {"at": "09:00", "meter_delay": "PT3H"}}
ZONES = ("aep", "comed", "dayton", "deok", "dom", "duq", "ekpc", "fe", "pjme", "pjmw")
LOADS = [
    ("pjm_10_zones.csv", "America/New_York", "2018", DAY_AHEAD | {"target": zone, "holidays": "US"}) for zone in ZONES
] + [
    (file, zone, "2014", DAY_AHEAD | {"target": "demand", "future_covariates": [weather], "holidays": holidays})
    for file, zone, weather, holidays in (
        ("vic_elec.csv", "Australia/Melbourne", "temperature", "AU-VIC"),
        ("isone_hourly.csv", None, "temperature_f", "US"),
    )
]
"""The file, its zone, the year before which it is cut, and the job."""
ET0 = [
    ("azmet_maricopa.csv", None, "2018", {"kind": "et0", "target": "et0_refet_fao56", "horizon": 7}),
    ("knmi_de_bilt.csv", None, "2017", {"kind": "et0", "target": "et0", "horizon": 7, "future_covariates": ["tmax"]}),
]
RUNOFF = [
    (file, None, year, {"kind": "runoff", "target": target, "horizon": 7, "future_covariates": ["precipitation"]})
    for file, year, target in (
        ("camels_fr_odet.csv", "2015", "discharge"),
        ("camels_us_01031500.csv", "2010", "runoff"),
    )
]
NDVI = [
    (file, None, year, {"kind": "vegetation", "target": "ndvi", "horizon": 3, "past_covariates": ["precipitation"]})
    for file, year in (("portal_ndvi_monthly.csv", "2006"), ("xilingol_ndvi_monthly.csv", "2023"))
]
GROUPS = {
    "load, 60 days": (LOADS, 60, 30),
    "load, 120 days": (LOADS, 120, 45),
    "load, 1 year": (LOADS, 365, 90),
    "load, 600 days": (LOADS, 600, 90),
    "ET0, 1 year": (ET0, 365, 180),
    "ET0, 5 years": (ET0, 1826, 365),
    "runoff, 1 year": (RUNOFF, 365, 180),
    "runoff, 5 years": (RUNOFF, 1826, 365),
    "NDVI, 7 years": (NDVI, 2557, 730),
}
"""The series, the days that a job is given, and the days after them."""


def trained(panel, job, architectures, start, stop, quantiles=DECILES):
    spec = JobSpec(**job, architectures=architectures, quantiles=quantiles, search={"population": 1, "iterations": 1})
    return run_job(spec, replace(panel, start=panel.times[start], values=panel.values[:, start:stop]), "cpu")


def measure(panel, job, architectures, start, stop, end):
    product = trained(panel, job, architectures, start, stop)
    model, origins = Predictor(product.onnx), np.arange(stop, end)
    terms, metrics = model.contract, product.result["metrics"]
    origins = origins[origins + terms.span <= end]
    origins = origins[gate_origins(terms.gate, panel)[origins]] if terms.gate else origins
    quantiles = replay(model, panel, np.zeros_like(origins), origins)[..., 1:]
    actual = panel.select([terms.target]).values[0, origins[:, None] + np.arange(terms.gap, terms.span), 0]
    covered = ((quantiles[..., 0] <= actual) & (actual <= quantiles[..., -1]))[~np.isnan(actual)]
    return {
        "report": metrics["coverage"],
        "after": covered.mean(),
        "report_pinball": metrics["pinball"],
        "after_pinball": pinball(actual, quantiles, DECILES),
    }


def main():
    parser = arguments(__doc__, data=True)
    parser.add_argument("--architectures", nargs="+", default=["linear"])
    parser.add_argument("--jobs", type=int, default=24, help="for each length of history")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--save", help="a CSV file for each job's figures, to compare two versions of the code")
    args = parser.parse_args()
    torch.set_num_threads(1)
    rng, panels, rows = np.random.default_rng(args.seed), {}, []
    for group, (series, *days) in GROUPS.items():
        for turn in rng.permutation(max(args.jobs, len(series)))[: args.jobs]:
            file, zone, year, job = series[turn % len(series)]
            panel = panels[file] = panels.get(file) or read_panel(args.data / file, zone)
            given, after = (round(count * DAY_S / panel.grid.step.mean_seconds) for count in days)
            stop = rng.integers(given, np.searchsorted(panel.times, np.datetime64(year)) - after)
            rows.append({"group": group} | measure(panel, job, args.architectures, stop - given, stop, stop + after))
    table = pd.DataFrame(rows)
    if args.save:
        table.to_csv(args.save, index=False)
    both = pd.concat([table, table.assign(group="all")])
    print(both.groupby("group", sort=False)[["report", "after"]].agg(["mean", "std"]).round(2))


if __name__ == "__main__":
    main()
