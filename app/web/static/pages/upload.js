import { call, path, send } from "../lib/api.js";
import { el, fill } from "../lib/dom.js";
import { field, form, guarded, toolbar } from "../lib/forms.js";
import { go } from "../lib/navigation.js";
import { slot } from "../lib/slots.js";
import { button, card, heading, note } from "../lib/widgets.js";
import { datasetView } from "../parts/dataset-view.js";
import { readOptions } from "../parts/read-options.js";

export async function uploadPage() {
  const name = el.input({ required: true, maxlength: 80, autocomplete: "off" });
  const options = await readOptions(field("Name", name, "Letters, digits, and _ . or -"));
  const [chosen, outcome, reading] = [el.strong("Drop a file here, or choose one"), el.div(), slot()];
  const saveButton = button("Save dataset", guarded(outcome, save), { class: "primary", disabled: true });
  const settings = card(null, form(read, options.node, toolbar(saveButton, el.button("Read again"))), outcome);
  let file, latest;

  function body(flags = []) {
    const fields = new FormData();
    fields.append("file", file);
    fields.append("name", name.value);
    options.addTo(fields);
    for (const flag of flags) fields.append(flag, true);
    return fields;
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
    const turn = (latest = send("POST", "datasets", body(["dry_run", "overview"])));
    saveButton.disabled = true;
    fill(outcome);
    reading.load(async () => {
      const dataset = await turn.catch((error) => error);
      if (turn !== latest) return null;
      saveButton.disabled = dataset instanceof Error;
      options.pointAt(dataset.message ?? "");
      if (saveButton.disabled) throw dataset;
      const { series, columns } = dataset.overview;
      return datasetView(dataset, dataset.preview, { columns: Object.keys(columns), series: series ? [series] : [], read: async () => dataset.overview });
    });
  }

  async function save() {
    go(path`datasets/${(await send("POST", "datasets", body())).name}`);
  }

  async function tryExample() {
    choose(new File([await (await call("example.csv")).blob()], "example.csv"));
  }

  settings.hidden = true;
  settings.addEventListener("change", (event) => (event.target !== name || saveButton.disabled) && read());
  return [
    heading("Upload a file", "Nothing is stored until you have seen how it was read.", button("Try an example", () => reading.load(tryExample))),
    dropZone(chosen, choose),
    settings,
    reading,
  ];
}

const nameOf = (file) => file.name.replace(/\.[^.]*$/, "").replace(/[^\p{L}\p{N}_.-]+/gu, "-").replace(/^[.-]+|-+$/g, "").slice(0, 80) || "data";

function dropZone(caption, choose) {
  const input = el.input({ type: "file", class: "unseen", onchange: () => (choose(input.files[0]), (input.value = "")) });
  const hover = (isOver) => (event) => (event.preventDefault(), zone.classList.toggle("over", isOver));
  const ondrop = (event) => (hover(false)(event), choose(event.dataTransfer.files[0]));
  const zone = el.label({ class: "drop", ondragover: hover(true), ondragleave: hover(false), ondrop }, input, caption, note("CSV, text, Excel, Parquet or JSON, as its publisher issued it"));
  return zone;
}
