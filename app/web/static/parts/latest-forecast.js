// The newest forecast that a model's stored data allows. Looking at one never adds to the archive.

import { allowing, get, path, send } from "../lib/api.js";
import { DAY, lengthOf, nextStep, toDate, toMillis } from "../lib/clock.js";

const NOT_NOW = ["too_stale", "day_begun", "day_out_of_reach"];

/** Gives the `request` and its `reply`. If that is an earlier forecast, `refusal` says why there is no current one. */
export async function latestForecast(model, dataset, series) {
  const request = { model: model.ref, series: series && [series] };
  try {
    return { request, reply: await predict(request) };
  } catch (refusal) {
    if (!NOT_NOW.includes(refusal.code)) throw refusal;
    const last = (dataset && (await lastReading(model, series))) ?? model.contract.trained_until;
    return { refusal, ...(await asOf(model, dataset, { ...request, issued_at: issueTime(model.contract, last) })) };
  }
}

const predict = (request) => send("POST", "predict", { ...request, archive: false });

async function lastReading({ dataset, contract: { target } }, series) {
  const { columns } = await get(path`datasets/${dataset}/overview`, { column: target, series, points: 2 });
  return columns[target].timestamp.at(-1);
}

/** When that reading was complete. For a day-ahead model, the last gate closure that had all its readings. */
function issueTime({ step, gate }, last) {
  const complete = nextStep(last, step);
  if (!gate) return complete;
  const arrived = toMillis(complete) + (gate.meter_delay ? lengthOf(gate.meter_delay) : 0);
  const closure = (millis) => `${toDate(millis)}T${gate.at}:00`;
  return closure(toMillis(closure(arrived)) <= arrived ? arrived : arrived - DAY);
}

/** With `issued_at`, the server reads no rows that lie ahead. Any weather in them is sent as `future` instead. */
async function asOf({ contract }, dataset, request) {
  const reply = await predict(request);
  const lacksWeather = reply.degraded_reasons.some((reason) => reason.code === "missing_weather");
  if (!lacksWeather || dataset?.step !== contract.step) return { request, reply };
  const query = {
    start: nextStep(reply.last_reading, contract.step),
    end: reply.timestamp.at(-1),
    series: request.series?.[0],
    limit: 100_000,
  };
  const rows = await get(path`datasets/${dataset.name}/rows`, query);
  const future = Object.fromEntries(
    ["timestamp", "series", ...contract.future_columns].map((name) => [name, rows[name]]),
  );
  const informed = rows.timestamp.length > 0 && (await predict({ ...request, future }).catch(allowing("wrong_step")));
  return informed ? { request: { ...request, future }, reply: informed } : { request, reply };
}
