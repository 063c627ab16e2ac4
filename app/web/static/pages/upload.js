import { Problem, call, path, send } from "../lib/api.js";
import { el, fill } from "../lib/dom.js";
import { field, guarded, toolbar } from "../lib/forms.js";
import { go } from "../lib/navigation.js";
import { slot } from "../lib/slots.js";
import { button, card, heading, note, problemNotice } from "../lib/widgets.js";
import { datasetView } from "../parts/dataset-view.js";
import { readOptions } from "../parts/read-options.js";

export async function uploadPage() {
  const name = el.input({ maxlength: 80, autocomplete: "off" });
  const options = await readOptions(field("Name", name, "Letters, digits, and _ . or -"));
  const [chosen, outcome, reading] = [el.strong("Drop a file here, or choose one"), el.div(), slot()];
  const saveButton = button("Save dataset", guarded(outcome, save), { class: "primary", disabled: true });
  const settings = card(null, outcome, options.node, toolbar(saveButton, button("Read again", read)));
  let file, latest;

  async function upload(...flags) {
    await checkUnchanged(file);
    const fields = new FormData();
    fields.append("file", file);
    fields.append("name", name.value);
    options.addTo(fields);
    for (const flag of flags) fields.append(flag, true);
    return send("POST", "datasets", fields);
  }

  function choose(picked) {
    if (!picked) return;
    if (!file || name.value === nameOf(file)) name.value = nameOf(picked);
    file = picked;
    chosen.textContent = file.name;
    settings.hidden = false;
    read();
  }

  /** Only what has been shown can be saved. */
  function read() {
    const turn = (latest = upload("dry_run", "overview"));
    saveButton.disabled = true;
    reading.load(async () => {
      const [dataset, refusal] = await turn.then(
        (reply) => [reply],
        (error) => [null, error],
      );
      if (turn !== latest) return null;
      saveButton.disabled = !dataset;
      options.pointAt(refusal?.message ?? "");
      fill(outcome, refusal && problemNotice(refusal));
      return dataset && preview(dataset);
    });
  }

  async function save() {
    go(path`datasets/${(await upload()).name}`);
  }

  async function tryExample() {
    choose(new File([await (await call("example.csv")).blob()], "example.csv"));
  }

  settings.hidden = true;
  settings.addEventListener("change", (event) => (event.target !== name || saveButton.disabled) && read());
  return [
    heading(
      "Upload a file",
      "Nothing is stored until you have seen how it was read.",
      button("Try an example", () => reading.load(tryExample)),
    ),
    dropZone(chosen, choose),
    settings,
    reading,
  ];
}

function preview(dataset) {
  const { series, columns } = dataset.overview;
  const source = { columns: Object.keys(columns), series: series ? [series] : [], read: async () => dataset.overview };
  return [
    series && note("Until the dataset is saved, the chart has only its first series."),
    datasetView(dataset, dataset.preview, source),
  ];
}

/** A browser will not send a file that was edited after it was chosen, and would blame the network. */
async function checkUnchanged(file) {
  try {
    await file.slice(0, 1).text();
  } catch {
    throw new Problem({ code: "file_changed", detail: `${file.name} has changed or cannot be read. Choose it again.` });
  }
}

const nameOf = (file) =>
  file.name
    .replace(/\.[^.]*$/, "")
    .replace(/[^\p{L}\p{N}_.-]+/gu, "-")
    .replace(/^[.-]+|-+$/g, "")
    .slice(0, 80) || "data";

function dropZone(caption, choose) {
  const input = el.input({ type: "file", class: "unseen", onchange });
  const formats = note("CSV, text, Excel, Parquet or JSON, as its publisher issued it");
  const zone = el.label(
    { class: "drop", ondragover: ondrag, ondragleave: ondrag, ondrop: ondrag },
    input,
    caption,
    formats,
  );

  function onchange() {
    choose(input.files[0]);
    input.value = ""; // So that the same file can be chosen again.
  }

  function ondrag(event) {
    event.preventDefault();
    zone.classList.toggle("over", event.type === "dragover");
    if (event.type === "drop") choose(event.dataTransfer.files[0]);
  }

  return zone;
}
