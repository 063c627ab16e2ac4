import { get, path, send } from "../lib/api.js";
import { number, stamp } from "../lib/format.js";
import { figures, heading, link } from "../lib/widgets.js";
import { readingView } from "../parts/dataset-view.js";
import { fileIntake } from "../parts/file-intake.js";
import { appendOptions } from "../parts/read-options.js";

export async function appendPage(name) {
  const url = path`datasets/${name}`;
  const [before, options] = await Promise.all([get(url), appendOptions()]);
  const submit = (fields) => send("PATCH", `${url}/rows`, fields);
  const preview = (after) => [
    figures(
      ["New rows", number(after.added)],
      ["Rows overwritten", number(after.updated), "At times already stored"],
      ["Ends now", stamp(before.end)],
      ["Will end", stamp(after.end)],
    ),
    readingView(after, after.preview),
  ];
  return [
    heading("Append a file", ["To ", link(url, name), ". Nothing is stored until you have seen what would change."]),
    fileIntake({ options, saveLabel: "Append rows", submit, preview }).node,
  ];
}
