"""A week's ET0 forecast from raw weather: against its rivals, with the anemometer dead, and by training loss.

The last two years are kept from the job, and forecast through the model file from every third day.
"""

import numpy as np
import pandas as pd

from benchmarks.et0 import STATIONS
from benchmarks.harness import arguments
from kitecast.domains.et0.record import StationRecord
from kitecast.domains.et0.weather import WeatherMap
from kitecast.domains.tables import DAILY
from kitecast.inference.predictor import Predictor
from kitecast.jobs.local import run_job
from kitecast.jobs.spec import JobSpec
from kitecast.series.panel import Panel

HORIZON, TEST_DAYS, STRIDE = 7, 730, 3
JOB = {"kind": "et0", "target": "et0", "horizon": HORIZON, "architectures": ["mlp"]}
SEARCH = {"population": 2, "iterations": 1}
TEMPERATURES = ["tmax", "tmin"]
CASES = [([], "quantile"), (TEMPERATURES, "quantile"), (TEMPERATURES, "mse"), (TEMPERATURES, "peak_weighted")]


def station_record(file: str, frame: pd.DataFrame) -> StationRecord:
    table = {name: frame[name].to_numpy(float) for name in frame}
    weather_map = WeatherMap(station=STATIONS[file][0]).completed(table)
    return StationRecord(weather_map, DAILY, DAILY.parse(list(frame.index)), table)


def forecasts(predictor: Predictor, frame: pd.DataFrame, origins: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each day's forecast, and the quantiles of each week's total."""
    contract = predictor.contract
    cells = frame.astype(object).where(frame.notna(), None).reset_index().to_dict("list")
    days, totals = [], []
    for origin in origins:
        request = {
            "history": {
                name: cells[name][origin - contract.lookback : origin]
                for name in ("timestamp", *contract.history_columns)
            },
            "future": {
                name: cells[name][origin : origin + HORIZON] for name in ("timestamp", *contract.future_columns)
            },
        }
        reply = predictor.predict(request)
        days.append(reply["forecast"])
        totals.append([total for (total,) in reply["total"]["quantiles"].values()])
    return np.array(days), np.array(totals)


def measure(file: str, frame: pd.DataFrame, future: list[str], loss: str) -> None:
    past = frame[:-TEST_DAYS]
    record = station_record(file, past)
    panel = Panel(DAILY, record.times[0], tuple(past), past.to_numpy(float)[None], derivation=record)
    product = run_job(JobSpec(**JOB, future_covariates=future, search=SEARCH, training={"loss": loss}), panel)
    predictor = Predictor(product.onnx)

    origins = np.arange(len(past), len(frame) - HORIZON, STRIDE)
    steps = origins[:, None] + np.arange(HORIZON)
    actual, tmax = station_record(file, frame).days.et0[steps], frame["tmax"].to_numpy()[steps]
    made, totals = forecasts(predictor, frame, origins)
    miss, hot = made - actual, tmax >= np.quantile(tmax, 0.9)
    mae = np.abs(miss).mean()
    windless = np.abs(forecasts(predictor, frame.assign(wind_speed=np.nan), origins)[0] - actual).mean()
    covered = np.mean((totals[:, 0] <= actual.sum(axis=1)) & (actual.sum(axis=1) <= totals[:, -1]))
    rivals = {name: found and round(found["mae"], 3) for name, found in product.result["report"]["et0"].items()}
    print(
        f"{file}, future {future}, loss {loss}: "
        f"MAE {mae:.3f}, without wind {windless:.3f} ({windless / mae - 1:+.1%}); "
        f"hottest tenth {np.abs(miss[hot]).mean():.3f}, bias {miss[hot].mean():+.3f}; "
        f"80% interval of the total covers {covered:.0%}; MAE in the job's report {rivals}",
        flush=True,
    )


def main() -> None:
    parser = arguments(__doc__, data=True)
    parser.add_argument("files", nargs="*", default=["azmet_maricopa.csv", "knmi_de_bilt.csv"])
    args = parser.parse_args()
    for file in args.files:
        frame = pd.read_csv(args.data / file, index_col="timestamp").filter(regex="^(?!et0)")
        for future, loss in CASES:
            measure(file, frame, future, loss)


if __name__ == "__main__":
    main()
