import { get, path } from "../lib/api.js";
import { covering } from "../lib/clock.js";
import { heading, linkButton } from "../lib/widgets.js";
import { datasetView } from "../parts/dataset-view.js";

export async function datasetPage(name) {
  const url = path`datasets/${name}`;
  const dataset = await get(url);
  const { version } = dataset;
  const source = {
    columns: dataset.columns.filter((column) => !dataset.text_columns.includes(column)),
    series: dataset.series,
    read: (column, series, view) => get(`${url}/overview`, { column, series, version, ...covering(dataset, view) }),
  };
  return [
    heading(name, `Dataset, version ${version}`, linkButton(`${url}/train`, "Train a model")),
    datasetView(dataset, await get(`${url}/rows`, { version, limit: 10 }), source),
  ];
}
