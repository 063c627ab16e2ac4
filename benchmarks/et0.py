"""ET0 against published references, and what each dead sensor costs."""

import numpy as np
import pandas as pd

from benchmarks.harness import arguments
from kitecast.domains.et0.derive import derive_et0
from kitecast.domains.et0.weather import Station, WeatherMap

STATIONS = {
    "azmet_maricopa.csv": (Station(latitude=33.069, elevation=361, wind_height=3), "et0_refet_fao56"),
    "coagmet_holyoke_2020.csv": (Station(latitude=40.49, elevation=1138, wind_height=2), "et0_published"),
    "knmi_de_bilt.csv": (Station(latitude=52.1, elevation=2, wind_height=10), "et0"),
}
SENSORS = {
    "wind": ["wind_speed"],
    "humidity": ["tdew", "rh_max", "rh_min", "rh_mean"],
    "radiation": ["solar_radiation", "sunshine_hours"],
}
OUTAGES = SENSORS | {"all three": [column for columns in SENSORS.values() for column in columns]}


def et0(station: Station, frame: pd.DataFrame) -> np.ndarray:
    table = {name: frame[name].to_numpy(float) for name in frame}
    return derive_et0(WeatherMap(station=station).completed(table), frame.index.to_numpy("M8[s]"), table).et0


def main() -> None:
    folder = arguments(__doc__, data=True).parse_args().data
    for file, (station, reference) in STATIONS.items():
        frame = pd.read_csv(folder / file, index_col="timestamp", parse_dates=True)
        full = et0(station, frame)
        difference = np.abs(full - frame[reference].to_numpy())
        print(f"{file}: {len(frame)} days, {difference.mean():.4f} mm/day from {reference}, max {difference.max():.3f}")
        if len(frame) < 2 * 365:
            continue
        half = len(frame) // 2
        for outage, columns in OUTAGES.items():
            broken = frame.astype(float)
            broken.loc[frame.index[half:], frame.columns.intersection(columns)] = np.nan
            calibrated = np.abs(et0(station, broken) - full)[half:].mean()
            default = np.abs(et0(station, broken[half:]) - full[half:]).mean()
            print(f"  second half without {outage}: {calibrated:.3f} calibrated, {default:.3f} with FAO-56's defaults")


if __name__ == "__main__":
    main()
