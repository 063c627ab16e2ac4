// Which other columns a job may read, and how far ahead each is known.

import { isDated } from "../lib/clock.js";
import { el } from "../lib/dom.js";
import { field, fieldGrid, select } from "../lib/forms.js";
import { note } from "../lib/widgets.js";

const USUAL_COVARIATES = ["temperature", "precipitation"];
const [UNUSED, PAST, FUTURE] = [
  ["", "Not used"],
  ["past", "Known up to now"],
  ["future", "Known ahead"],
];

export function covariates(dataset, target) {
  const isDerived = target === dataset.station?.column;
  const names = isDerived
    ? stationWeather(dataset)
    : dataset.columns.filter((name) => ![target, dataset.station?.column].includes(name));
  const selects = names.map((name) =>
    isDerived
      ? select({ name }, [PAST, FUTURE])
      : select({ name }, [UNUSED, PAST, FUTURE], USUAL_COVARIATES.includes(dataset.meanings[name].quantity) && "past"),
  );
  const known = (when) => selects.filter((one) => one.value === when).map((one) => one.name);
  const advice = note(
    "Choose “Known ahead” where you will have a forecast of the column, as for weather. That helps most.",
  );
  return {
    node:
      names.length > 0 &&
      el.fieldset(el.legend("Other columns"), advice, fieldGrid(selects.map((one) => field(one.name, one)))),
    // A job on derived ET0 reads all the station's weather by itself.
    fields: () => ({ future_covariates: known("future"), past_covariates: isDerived ? undefined : known("past") }),
  };
}

/** A logger's rows are gathered into days, whose columns have the standard names. */
function stationWeather({ station, step }) {
  if (!isDated(step)) return ["tmax", "tmin"];
  return Object.entries(station.variables).map(([variable, source]) => source.column ?? variable);
}
