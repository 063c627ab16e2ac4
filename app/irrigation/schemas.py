from pydantic import Field

from kitecast.domains.irrigation.crops import Stage
from kitecast.domains.irrigation.fields import CropField, Pump
from kitecast.domains.tables import ForecastTable, Label, Number, TimestampedTable
from kitecast.types import Record

MOST_DAYS = 366
MOST_FIELDS = 200
MOST_PUMPS = 25

EXAMPLE = {
    "observed": {"timestamp": ["2025-07-05", "2025-07-06"], "et0": [6.1, 6.4], "precipitation": [0, 0]},
    "et0_forecast": {
        "timestamp": [f"2025-07-{day:02}" for day in range(7, 14)],
        "forecast": [6.5, 6.8, 6.6, 5.2, 4.9, 6.0, 6.3],
    },
    "rain_forecast": [0, 0, 0, 8, 0, 0, 0],
    "pumps": {"well": {"flow_m3_h": 250, "hours_per_day": 20}},
    "fields": [
        {
            "name": "north",
            "area_ha": 12,
            "crop": "maize",
            "planting_date": "2025-04-20",
            "available_water_mm_per_m": 140,
            "depletion_mm": 50,
            "efficiency": 0.8,
            "applied_mm": {"2025-07-05": 15},
            "pump": "well",
        }
    ],
}


class Observed(TimestampedTable):
    et0: list[Number] = Field(max_length=MOST_DAYS)
    precipitation: list[Number] = Field(max_length=MOST_DAYS)


class IrrigationRequest(Record):
    observed: Observed | None = None
    """The ET0 and rain in mm, from the day of the fields' known depletion until the forecast starts."""
    et0_forecast: ForecastTable
    quantile: Label | None = None
    """Plan for this quantile of each day's ET0, such as "0.9"."""
    rain_forecast: list[Number] | None = Field(None, max_length=MOST_DAYS)
    """The rain in mm for each day of `et0_forecast`."""
    fields: list[CropField] = Field(min_length=1, max_length=MOST_FIELDS)
    pumps: dict[Label, Pump] = Field({}, max_length=MOST_PUMPS)


class Irrigation(Record):
    """The water to deliver on one day, including losses."""

    date: str
    mm: float
    m3: float


class FieldDays(Record):
    """A field's water balance, with one value for each day of the reply's `timestamp`."""

    stage: list[Stage]
    kc: list[float]
    demand_mm: list[float]
    used_mm: list[float]
    drained_mm: list[float]
    depletion_mm: list[float]
    """The root zone's depletion at the end of the day."""
    stress_at_mm: list[float]


class FieldSchedule(Record):
    """One field's irrigations, and its totals over the forecast days."""

    name: str
    irrigations: list[Irrigation]
    irrigation_mm: float
    irrigation_m3: float
    demand_mm: float
    """The water that the crop uses when it has enough water."""
    shortfall_mm: float
    """The part of the demand that is not met."""
    days: FieldDays


class IrrigationReply(Record):
    timestamp: list[str]
    """The forecast days."""
    daily_m3: list[float]
    total_m3: float
    total_mm: float
    """The total depth, averaged over the area of all fields."""
    pump_hours: dict[str, list[float]]
    """The hours that each pump runs on each day for the irrigations in this reply."""
    fields: list[FieldSchedule]
    warnings: list[str]
