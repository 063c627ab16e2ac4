import { allowing, call, get, path } from "../lib/api.js";
import { colour, timeChart, timeLine } from "../lib/chart.js";
import { covering, lengthOf, onClock, toMillis } from "../lib/clock.js";
import { el } from "../lib/dom.js";
import { download } from "../lib/download.js";
import { fullStamp, stamp, withUnit } from "../lib/format.js";
import { field, guarded, select, toolbar } from "../lib/forms.js";
import { slot } from "../lib/slots.js";
import { figure, longTable, rowsOf } from "../lib/tables.js";
import { button, card, listNotice, message, more, note, notice } from "../lib/widgets.js";
import { forecastTraces } from "../parts/bands.js";
import { curlCard } from "../parts/curl.js";
import { irrigationCard } from "../parts/irrigation.js";
import { latestForecast } from "../parts/latest-forecast.js";

const HORIZONS_OF_HISTORY = 3;
const FEWEST_STEPS_OF_HISTORY = 24;

export async function forecastTab(model) {
  const series = select({ onchange: () => content.load(load) }, model.contract.series);
  // A key that may only forecast gets no dataset, and sees the forecast without the readings.
  const reading = get(path`datasets/${model.dataset}`).catch(allowing("scope_too_narrow", "dataset_not_found"));
  const content = slot(load);

  async function load() {
    const dataset = await reading;
    const latest = await latestForecast(model, dataset, series.value || undefined).catch(allowing("dataset_not_found"));
    if (latest) return forecastView(model, dataset, latest);
    const remedy = el.p("The model still answers calls that send their own history, and its backtest is kept.");
    return [notice("info", `The dataset ${model.dataset} has been deleted`, remedy), curlCard(model)];
  }

  return [model.contract.series.length > 0 && toolbar(field("Series", series)), content];
}

async function forecastView(model, dataset, { request, reply, refusal }) {
  const { contract } = model;
  const levels = Object.entries(reply.quantiles).map(([level, values]) => [`q${level}`, values]);
  const rows = rowsOf({ timestamp: reply.timestamp, forecast: reply.forecast, ...Object.fromEntries(levels) });
  const chart = await forecastChart(contract, dataset, reply, rows);
  const outcome = el.div();

  async function saveCsv() {
    const table = await call("predict", {
      method: "POST",
      body: { ...request, archive: false },
      headers: { Accept: "text/csv" },
    });
    await download(table, `${model.name}-${reply.timestamp[0].slice(0, 10)}.csv`);
  }

  const title = el.h2(`Forecast from ${stamp(reply.timestamp[0])}`);
  const values = [
    ["Time", (row) => fullStamp(row.timestamp)],
    figure("Forecast", "forecast"),
    ...contract.quantiles.map((level) => figure(`${level} quantile`, `q${level}`)),
  ];
  return [
    cautions(request, reply, refusal),
    card(
      null,
      toolbar(title, chart.controls, button("Download CSV", guarded(outcome, saveCsv))),
      [outcome, chart.node],
      note(
        `By version ${reply.version}, issued ${stamp(reply.issued_at)}, from readings up to ${stamp(reply.last_reading)}.`,
      ),
      more("As a table", longTable("Forecast", values, rows)),
    ),
    contract.kind === "et0" && contract.step === "P1D" && slot(() => irrigationCard(reply)),
    curlCard(model, request),
  ];
}

function cautions(request, reply, refusal) {
  const warnings = [...reply.warnings];
  if (request.future)
    warnings.push("The weather ahead is taken from the dataset's rows, and may be what was observed.");
  const reasons = reply.degraded_reasons.map((reason) => reason.detail);
  const title =
    reply.fallback === "naive" ? "Degraded: the naive forecast stands in for the model" : "This forecast is degraded";
  const why =
    refusal?.code === "too_stale"
      ? "The readings are too old for one. Append newer ones to the dataset."
      : refusal?.message;
  return [
    refusal && notice("warn", `This is the forecast as of ${stamp(reply.issued_at)}, not a current one`, message(why)),
    reply.degraded ? listNotice("bad", title, [...reasons, ...warnings]) : listNotice("warn", "Warnings", warnings),
  ];
}

async function forecastChart({ target, step, horizon, quantiles, timezone }, dataset, reply, rows) {
  const history = Math.max(HORIZONS_OF_HISTORY * horizon, FEWEST_STEPS_OF_HISTORY) * lengthOf(step);
  const extent = [
    dataset ? toMillis(reply.last_reading) - history : toMillis(rows[0].timestamp) - lengthOf(step),
    toMillis(rows.at(-1).timestamp) + lengthOf(step),
  ];
  const query = dataset && { column: target, series: reply.series?.[0], ...covering(dataset, extent) };
  const readings = dataset && (await get(path`datasets/${dataset.name}/overview`, query)).columns[target];
  const issued = onClock(reply.issued_at);
  const content = async () => ({
    traces: [
      readings && timeLine("Readings", readings.timestamp, readings.value, "ink"),
      ...forecastTraces(rows, quantiles, reply.degraded ? "bad" : "accent"),
    ],
    title: withUnit(target, dataset?.units[target]),
    shapes: [
      {
        type: "line",
        yref: "paper",
        x0: issued,
        x1: issued,
        y0: 0,
        y1: 1,
        line: { color: colour("faint"), width: 1, dash: "dot" },
      },
    ],
  });
  const chart = timeChart("The latest readings and the forecast", { extent, zone: timezone, content });
  chart.show();
  return chart;
}
