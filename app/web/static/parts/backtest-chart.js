// A model's holdout forecasts against the readings.

import { get } from "../lib/api.js";
import { timeChart, timeLine } from "../lib/chart.js";
import { lengthOf, toInstant, toMillis } from "../lib/clock.js";
import { el } from "../lib/dom.js";
import { field, select, toolbar } from "../lib/forms.js";
import { rowsOf } from "../lib/tables.js";
import { forecastTraces } from "./bands.js";

const PAGE = 1000;
const FORECASTS_IN_VIEW = 10;
const FEWEST_STEPS_IN_VIEW = 120;

export async function backtestChart({ url, contract }) {
  const step = lengthOf(contract.step);
  const bySeries = Map.groupBy(await holdoutRows(url), (row) => row.series);
  const chains = new Map([...bySeries].map(([id, rows]) => [id, backToBack(rows, step)]));
  const series = select({ onchange: showLatest }, [...chains.keys()]);
  const ends = [...chains.values()].flatMap((rows) => [rows[0].clock, rows.at(-1).clock]);
  const extent = [Math.min(...ends), Math.max(...ends)];
  const chart = timeChart("Forecasts and readings over the holdout", { extent, zone: contract.timezone, content });

  async function content([from, to]) {
    const rows = chains.get(series.value).filter(({ clock }) => from - step <= clock && clock <= to + step);
    const [stamps, actuals] = ["timestamp", "actual"].map((name) => rows.map((row) => row[name] ?? null));
    const actual = timeLine("Actual", stamps, actuals, "ink", { width: 1.25 });
    return { traces: [...forecastTraces(rows, contract.quantiles), actual], title: contract.target };
  }

  function showLatest() {
    const end = chains.get(series.value).at(-1).clock;
    chart.show([end - Math.max(FORECASTS_IN_VIEW * contract.horizon, FEWEST_STEPS_IN_VIEW) * step, end]);
  }

  showLatest();
  const chooser = contract.series.length > 0 && field("Series", series);
  return [toolbar(el.h2("Backtest against actuals"), chooser, chart.controls), chart.node];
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
