import { path } from "../lib/api.js";
import { number, stamp, steps, text } from "../lib/format.js";
import { figure, listTable } from "../lib/tables.js";
import { card, empty, heading, link, linkButton } from "../lib/widgets.js";

const COLUMNS = [
  ["Dataset", ({ name }) => link(path`datasets/${name}`, name)],
  figure("Rows", "rows"),
  figure("Series", "series", (series) => number(series.length || 1)),
  ["Step", (dataset) => steps(dataset.step)],
  ["From", (dataset) => stamp(dataset.start)],
  ["To", (dataset) => stamp(dataset.end)],
  ["Time zone", (dataset) => text(dataset.timezone)],
];

export async function datasetsPage() {
  const whenEmpty = empty("No datasets yet. ", link("upload", "Upload a CSV, Excel or Parquet file"), ".");
  return [
    heading("Datasets", null, linkButton("upload", "Upload a file")),
    card(null, listTable("Datasets", COLUMNS, "datasets", { whenEmpty })),
  ];
}
