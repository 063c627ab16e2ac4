import { allowing, call, get, path } from "../lib/api.js";
import { el } from "../lib/dom.js";
import { download } from "../lib/download.js";
import { fullStamp, stamp } from "../lib/format.js";
import { field, guarded, select, toolbar } from "../lib/forms.js";
import { slot } from "../lib/slots.js";
import { figure, longTable, rowsOf } from "../lib/tables.js";
import { button, card, listNotice, message, more, note, notice } from "../lib/widgets.js";
import { curlCard } from "../parts/curl.js";
import { forecastChart } from "../parts/forecast-chart.js";
import { irrigationCard } from "../parts/irrigation.js";
import { latestForecast } from "../parts/latest-forecast.js";

const DEGRADED = "This forecast is degraded";
const TOO_STALE = "The readings are too old for one. Append newer ones to the dataset.";
const HINDSIGHT = "The weather ahead is taken from the dataset's rows, and may be what was observed.";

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

  const save = guarded(outcome, async (series) => {
    const body = { ...request, series, archive: false };
    const table = await call("predict", { method: "POST", body, headers: { Accept: "text/csv" } });
    await download(table, `${[model.name, ...(series ?? []), reply.timestamp[0].slice(0, 10)].join("-")}.csv`);
  });
  const downloads = [
    button("Download CSV", () => save(request.series)),
    // A `future` holds the weather of one series only.
    contract.series.length > 1 && !request.future && button("CSV of all series", () => save()),
  ];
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
      toolbar(title, chart.controls, downloads),
      [outcome, chart.node],
      note(
        `By version ${reply.version}, issued ${stamp(reply.issued_at)}, `,
        `from readings up to ${stamp(reply.last_reading)}.`,
      ),
      more("As a table", longTable("Forecast", values, rows)),
    ),
    contract.kind === "et0" && contract.step === "P1D" && slot(() => irrigationCard(reply)),
    curlCard(model, request),
  ];
}

function cautions(request, reply, refusal) {
  const warnings = request.future ? [...reply.warnings, HINDSIGHT] : reply.warnings;
  const reasons = reply.degraded_reasons.map((reason) => reason.detail);
  const title = reply.fallback === "naive" ? `${DEGRADED}: the naive rule stands in for the model` : DEGRADED;
  const why = refusal?.code === "too_stale" ? TOO_STALE : refusal?.message;
  return [
    refusal && notice("warn", `This is the forecast as of ${stamp(reply.issued_at)}, not a current one`, message(why)),
    reply.degraded ? listNotice("bad", title, [...reasons, ...warnings]) : listNotice("warn", "Warnings", warnings),
  ];
}
