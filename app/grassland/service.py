"""Turning grassland requests into calls of the library, and their results into replies."""

import io

import numpy as np
import pandas as pd

from app.grassland import schemas
from app.models.tables import ModelVersion
from kitecast.domains.et0.weather import QUANTITIES, Variable
from kitecast.domains.grassland.capacity import MOST_BIOMASS, carrying_capacity
from kitecast.domains.grassland.composites import monthly_means
from kitecast.domains.grassland.plan import GrazingPlan, plan_grazing
from kitecast.domains.grassland.replay import replay
from kitecast.domains.grassland.report import DEGRADED_NDVI, degradation_auc
from kitecast.domains.grassland.stations import combine_stations
from kitecast.domains.tables import DAILY, MONTHLY, check_range, to_json
from kitecast.errors import InputError, TooLargeError
from kitecast.series.grid import calendar_month
from kitecast.text import quoted
from kitecast.types import Floats, Times

MOST_CAPACITIES = 500_000
FAR_KM = 200


def composites(request: schemas.CompositesRequest) -> schemas.CompositesReply:
    values = request.column("values", request.values)
    check_range("values", values, -1, MOST_BIOMASS, "NDVI or kg/ha")
    months, means = monthly_means(request.times(DAILY), values, request.period_days)
    return schemas.CompositesReply(timestamp=MONTHLY.format(months), values=to_json(means, 4))


def site_weather(request: schemas.SiteWeatherRequest) -> schemas.SiteWeatherReply:
    site, stations, times = request.site, request.stations, request.times(DAILY)

    def combined(variable: Variable) -> list[float | None]:
        values, quantity = np.full((len(times), len(stations)), np.nan), QUANTITIES[variable]
        for at, station in enumerate(stations):
            if variable in station.weather:
                name = f"stations.{at}.weather.{variable}"
                values[:, at] = request.column(name, station.weather[variable])
                check_range(name, values[:, at], quantity.low, quantity.high, quantity.default_unit)
        return to_json(combine_stations(site, stations, variable, values), 3)

    distances = [round(site.distance_km(station), 1) for station in stations]
    return schemas.SiteWeatherReply(
        timestamp=DAILY.format(times),
        weather={name: combined(name) for name in QUANTITIES if any(name in station.weather for station in stations)},
        distances_km=distances,
        warnings=[f"The nearest station is {min(distances):g} km from the site."] if min(distances) > FAR_KM else [],
    )


def capacity(request: schemas.CapacityRequest) -> schemas.CapacityReply:
    forecast = request.forecast
    _check_size(request, len(forecast.timestamp) * (1 + len(forecast.quantiles)))
    months, central = forecast.times(MONTHLY), _capacity(request, forecast.at(None))
    quantiles = {level: _capacity(request, forecast.at(level)) for level in forecast.quantiles}

    def total(paddocks: slice) -> schemas.Capacity:
        return schemas.Capacity(
            capacity=central[:, paddocks].sum(axis=1).round(1).tolist(),
            quantiles={level: head[:, paddocks].sum(axis=1).round(1).tolist() for level, head in quantiles.items()},
        )

    return schemas.CapacityReply(
        timestamp=MONTHLY.format(months),
        total=total(slice(None)),
        paddocks={paddock.name: total(slice(at, at + 1)) for at, paddock in enumerate(request.paddocks)},
        conversion=request.conversion,
        warnings=forecast.warnings() + request.conversion.warnings(request.measure),
    )


def plan(request: schemas.PlanRequest) -> schemas.PlanReply:
    forecast, housing = request.forecast, request.can_house
    _check_size(request, len(forecast.timestamp))
    months = forecast.times(MONTHLY, gaps=False)
    can_house = [housing if isinstance(housing, int) else housing.get(month + 1, 0) for month in calendar_month(months)]
    head = _capacity(request, forecast.at(request.quantile))
    found = plan_grazing(months, head, request.paddocks, request.herd, np.array(can_house), request.limits)
    return schemas.PlanReply(
        timestamp=DAILY.format(found.edges[:-1]),
        days=found.days.tolist(),
        paddocks={
            paddock.name: schemas.PaddockPlan(
                head=found.head[:, at].tolist(),
                capacity=found.capacity[:, at].round(1).tolist(),
                closure_days=found.closure_days[at],
            )
            for at, paddock in enumerate(request.paddocks)
        },
        housed=found.housed.tolist(),
        fodder_kg=round(int(found.housed @ found.days) * request.conversion.intake_kg_day),
        warnings=_plan_warnings(request, found),
    )


def _plan_warnings(request: schemas.PlanRequest, found: GrazingPlan) -> list[str]:
    warnings = request.forecast.warnings() + request.conversion.warnings(request.measure)
    if not found.optimal:
        warnings.append("The solver ran out of time. This plan keeps every limit, but another may need less fodder.")
    season = request.conversion.season_days
    warnings += [
        f"Paddock {paddock.name!r} is overgrazed: its capacity is reckoned for {season} days, and the plan takes the "
        f"grass of {days:.0f}. Set conversion.season_days to the days that the stock is on pasture."
        for paddock, days in zip(request.paddocks, found.stocked_days(), strict=True)
        if days > request.limits.stocking * season
    ]
    return warnings


def replay_years(request: schemas.ReplayRequest) -> schemas.ReplayReply:
    observed, forecast = request.column("observed", request.observed), request.column("forecast", request.forecast)
    return _replay(request, request.times(MONTHLY), observed, forecast)


def replay_holdout(model: ModelVersion, request: schemas.ModelReplayRequest) -> schemas.ReplayReply:
    if (step := model.contract["step"]) != str(MONTHLY.step):
        raise InputError("bad_step", f"A replay needs a monthly model, and this one has a step of {step}.")
    table = pd.read_parquet(io.BytesIO(model.holdout))
    levels = [name[1:] for name in table.columns if name.startswith("q")]
    if request.quantile not in (None, *levels):
        raise InputError(
            "unknown_quantile", f"The model has no quantile {request.quantile!r}. It has {quoted(levels)}."
        )
    for name, wanted in (("series", request.series or ""), ("lead", request.lead)):
        if wanted not in (known := table[name].unique().tolist()):
            raise InputError(
                f"unknown_{name}",
                f"The holdout has no {name} {wanted!r}. It has {quoted(filter(None, known)) or 'one, unnamed'}.",
            )
        table = table[table[name] == wanted]
    forecast = table[f"q{request.quantile}" if request.quantile else "forecast"].to_numpy(float)
    return _replay(request, MONTHLY.parse(table["timestamp"].tolist()), table["actual"].to_numpy(float), forecast)


def _replay(request: schemas.ReplayOptions, months: Times, observed: Floats, forecast: Floats) -> schemas.ReplayReply:
    _check_size(request, len(months))
    grazed = np.isin(calendar_month(months) + 1, list(request.months))
    observed, forecast = observed[grazed], forecast[grazed]
    actual_head, forecast_head = (_capacity(request, values).sum(axis=1) for values in (observed, forecast))
    threshold = request.degraded_below
    if threshold is None and request.measure == "ndvi":
        threshold = DEGRADED_NDVI
    return schemas.ReplayReply(
        **dict(replay(months[grazed], actual_head, forecast_head, request.fixed_head, request.stocking_limit)),
        degradation_auc=None if threshold is None else degradation_auc(observed, forecast, threshold),
        warnings=request.conversion.warnings(request.measure),
    )


def _capacity(pasture: schemas.Pasture, values: Floats) -> Floats:
    return carrying_capacity(values, pasture.measure, pasture.paddocks, pasture.conversion)


def _check_size(pasture: schemas.Pasture, values: int) -> None:
    if values * len(pasture.paddocks) > MOST_CAPACITIES:
        raise TooLargeError(
            "too_many_capacities",
            f"{values} values for {len(pasture.paddocks)} paddocks is over the limit of {MOST_CAPACITIES} in all.",
        )
