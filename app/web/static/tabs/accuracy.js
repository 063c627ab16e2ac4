import { allowing, get } from "../lib/api.js";
import { timeChart, timeLine } from "../lib/chart.js";
import { lengthOf, toInstant, toMillis } from "../lib/clock.js";
import { el } from "../lib/dom.js";
import { number, stamp } from "../lib/format.js";
import { field, select, toolbar } from "../lib/forms.js";
import { slot } from "../lib/slots.js";
import { rowsOf } from "../lib/tables.js";
import { card, listNotice, note } from "../lib/widgets.js";
import { forecastTraces } from "../parts/bands.js";
import { headlineScores, reportView } from "../parts/report.js";

const PAGE = 1000;
const FORECASTS_IN_VIEW = 10;
const FEWEST_STEPS_IN_VIEW = 120;

export async function accuracyTab(model) {
  return [
    slot(() => trainingWarnings(model)),
    headlineScores(model.metrics, model.contract.quantiles),
    slot(async () => {
      const report = await get(`${model.url}/report`);
      const { start, end, forecasts } = report.holdout;
      const scope = note(
        `${number(forecasts)} forecasts from ${stamp(start)} to ${stamp(end)}, by a fit that had seen none of that span. Where they overlap, one is shown to its end.`,
      );
      const hindsight =
        model.contract.future_columns.length > 0 &&
        note(
          "Columns known ahead were taken as observed wherever no forecast of them was stored, which flatters these scores.",
        );
      return [
        card(
          null,
          slot(() => backtestChart(model)),
          scope,
          hindsight,
        ),
        reportView(report),
      ];
    }),
  ];
}

async function trainingWarnings({ job_id }) {
  const job = await get(`jobs/${job_id}`).catch(allowing("job_not_found", "scope_too_narrow"));
  return listNotice("warn", "Warnings from training", job?.result?.warnings ?? []);
}

async function backtestChart({ url, contract }) {
  const bySeries = Map.groupBy(await holdoutRows(url), (row) => row.series);
  const step = lengthOf(contract.step);
  const chained = new Map([...bySeries].map(([id, rows]) => [id, backToBack(rows, step)]));
  const series = select({ onchange: () => chart.show() }, [...chained.keys()]);
  const ends = [...chained.values()].flatMap((rows) => [rows[0], rows.at(-1)]).map((row) => toMillis(row.timestamp));
  const extent = [Math.min(...ends), Math.max(...ends)];

  async function content([from, to]) {
    const rows = chained.get(series.value).filter(({ clock }) => from - step <= clock && clock <= to + step);
    const actual = timeLine(
      "Actual",
      rows.map((row) => row.timestamp),
      rows.map((row) => row.actual ?? null),
      "ink",
      { width: 1.25 },
    );
    return { traces: [...forecastTraces(rows, contract.quantiles), actual], title: contract.target };
  }

  const chart = timeChart("Forecasts and actual readings over the holdout", {
    extent,
    zone: contract.timezone,
    content,
  });
  chart.show([extent[1] - Math.max(FORECASTS_IN_VIEW * contract.horizon, FEWEST_STEPS_IN_VIEW) * step, extent[1]]);
  return [
    toolbar(el.h2("Backtest against actuals"), contract.series.length > 0 && field("Series", series), chart.controls),
    chart.node,
  ];
}

async function holdoutRows(url) {
  const rows = [];
  for (let total = Infinity; rows.length < total;) {
    const page = await get(`${url}/holdout`, { limit: PAGE, offset: rows.length });
    rows.push(...rowsOf(page.rows));
    total = page.total;
  }
  return rows;
}

/** One row for each step: each forecast to its end, then the newest that goes on from there. */
function backToBack(rows, step) {
  const byTime = Map.groupBy(rows, (row) => toInstant(row.timestamp));
  const chain = [];
  let origin, previous;
  for (const [time, choices] of [...byTime].toSorted(([one], [other]) => one - other)) {
    const row =
      choices.find((one) => one.origin === origin) ??
      choices.reduce((one, other) => (other.lead < one.lead ? other : one));
    const clock = toMillis(row.timestamp);
    if (time - previous > step) chain.push({ timestamp: row.timestamp, clock });
    chain.push({ ...row, clock });
    [origin, previous] = [row.origin, time];
  }
  return chain;
}
