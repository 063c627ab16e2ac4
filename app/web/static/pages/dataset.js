import { get, path } from "../lib/api.js";
import { covering } from "../lib/clock.js";
import { el } from "../lib/dom.js";
import { deleteButton } from "../lib/forms.js";
import { go } from "../lib/navigation.js";
import { heading, linkButton } from "../lib/widgets.js";
import { datasetView } from "../parts/dataset-view.js";
import { numericColumns } from "../parts/targets.js";

export async function datasetPage(name) {
  const url = path`datasets/${name}`;
  const dataset = await get(url);
  const { version } = dataset;
  const source = {
    columns: numericColumns(dataset),
    series: dataset.series,
    read: (column, series, view) => get(`${url}/overview`, { column, series, version, ...covering(dataset, view) }),
  };
  const outcome = el.div();
  const question = `Delete ${name} with all its readings? Its models will then answer only calls that send history.`;
  return [
    heading(
      name,
      `Dataset, version ${version}`,
      deleteButton("Delete", question, url, outcome, () => go("datasets")),
      linkButton(`${url}/append`, "Append a file", "secondary"),
      linkButton(`${url}/train`, "Train a model"),
    ),
    outcome,
    datasetView(dataset, await get(`${url}/rows`, { version, limit: 10 }), source),
  ];
}
