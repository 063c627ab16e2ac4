// What a file or a stored dataset holds, and how it was read.

import { el } from "../lib/dom.js";
import { fullStamp, number, sentence, settings, stamp, steps, text, withUnit } from "../lib/format.js";
import { longTable, rowsOf, table } from "../lib/tables.js";
import { button, card, columns, empty, facts, figures, message, note } from "../lib/widgets.js";
import { readingsChart } from "./readings-chart.js";
import { likelyTarget } from "./targets.js";

const MOST_COLUMNS = 30;

/** `firstRows` is a table as columns. `source` is that of `readingsChart`. */
export function datasetView(dataset, firstRows, source) {
  const chart = source.columns.length > 0 && readingsChart(dataset, source, likelyTarget(dataset, firstRows));
  return [
    figures(
      ["Rows", number(dataset.rows), dataset.series.length > 0 && `in ${number(dataset.series.length)} series`],
      ["Step", steps(dataset.step)],
      ["From", stamp(dataset.start), dataset.timezone ?? "No time zone"],
      ["To", stamp(dataset.end)],
    ),
    card(null, chart ? chart.node : empty("No column holds numbers.")),
    readingView(dataset, firstRows, chart),
  ];
}

/** With a `chart`, each finding leads to its place there. */
export function readingView(dataset, firstRows, chart) {
  const { findings, read_as, station } = dataset;
  const choices = { ...read_as, ...station?.station };
  return [
    columns(
      card(
        "Findings",
        findings.length
          ? el.ul(
              { class: "findings" },
              findings.map((one) => finding(one, chart)),
            )
          : empty("Nothing was assumed, and nothing looks wrong."),
      ),
      card(
        "Read as",
        facts(Object.fromEntries(Object.entries(choices).map(([name, value]) => [sentence(name), choice(value)]))),
      ),
    ),
    card("Columns", meaningsTable(dataset.meanings)),
    card("First rows", rowsTable(firstRows, dataset)),
  ];
}

function finding({ code, detail, column, spans }, chart) {
  const visible = spans.filter((span) => chart && chart.has(column, span.series));
  const buttons = visible.map((span) =>
    button([span.series, stamp(span.start)].filter(Boolean).join(" "), () => chart.visit(column, span), {
      class: "chip",
    }),
  );
  return el.li(
    el.strong(sentence(code)),
    message(detail),
    visible.length > 0 && el.div({ class: "chips", role: "group", "aria-label": "Show in the chart" }, buttons),
  );
}

const choice = (value) =>
  el.code(Array.isArray(value) ? value.join(", ") : value instanceof Object ? settings(value) : text(value));

function meaningsTable(meanings) {
  const part = (name, format = text) => [
    sentence(name),
    ([, meaning]) => {
      const shown = [meaning[name] ?? []].flat().map((value) => format(value));
      return shown.length > 0 && [shown.join(", "), meaning.guessed.includes(name) && el.small(" (guessed)")];
    },
  ];
  const parts = [part("quantity", sentence), part("unit"), part("min", String), part("max", String)];
  return [
    longTable(
      "Columns",
      [["Column", ([name]) => name], ...parts, part("missing_codes", String), part("aggregation")],
      Object.entries(meanings),
    ),
    note(
      "To replace a guess, give ",
      el.code("meanings"),
      " at upload, or run ",
      el.code("kitecast declare"),
      ". Models treat values outside declared bounds as missing.",
    ),
  ];
}

function rowsTable(cells, dataset) {
  const shown = dataset.columns.filter((name) => name in cells).slice(0, MOST_COLUMNS);
  const column = (name) => [
    withUnit(name, dataset.units[name]),
    (row) => text(row[name]),
    dataset.text_columns.includes(name) ? null : "figure",
  ];
  const keys = [["timestamp", (row) => fullStamp(row.timestamp)], cells.series && column("series").slice(0, 2)];
  return [
    table("First rows", [...keys, ...shown.map(column)], rowsOf(cells)),
    dataset.columns.length > MOST_COLUMNS &&
      note(`The first ${MOST_COLUMNS} of ${number(dataset.columns.length)} columns.`),
  ];
}
