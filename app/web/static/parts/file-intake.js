// A file on its way to a dataset: chosen, read in a dry run, and only then stored.

import { Problem, path } from "../lib/api.js";
import { el, fill } from "../lib/dom.js";
import { guarded, toolbar } from "../lib/forms.js";
import { go } from "../lib/navigation.js";
import { slot } from "../lib/slots.js";
import { button, card, note, problemNotice } from "../lib/widgets.js";

/** `submit(fields, isDryRun)` sends the form, and `preview(reply)` shows a dry run. */
export function fileIntake({ options, saveLabel, submit, preview, onchoose }) {
  const [chosen, outcome, reading] = [el.strong("Drop a file here, or choose one"), el.div(), slot()];
  const saveButton = button(saveLabel, guarded(outcome, save), { class: "primary", disabled: true });
  const settings = card(null, outcome, options.node, toolbar(saveButton, button("Read again", read)));
  let file, latest;

  async function sendFile(isDryRun) {
    await checkUnchanged(file);
    const fields = new FormData();
    fields.append("file", file);
    fields.append("dry_run", isDryRun);
    options.addTo(fields);
    return submit(fields, isDryRun);
  }

  function choose(picked) {
    if (!picked) return;
    onchoose?.(picked, file);
    file = picked;
    chosen.textContent = file.name;
    settings.hidden = false;
    read();
  }

  /** Only what has been shown can be saved. */
  function read() {
    const turn = (latest = sendFile(true));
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
    go(path`datasets/${(await sendFile(false)).name}`);
  }

  settings.hidden = true;
  // A name has no bearing on how a file is read.
  settings.addEventListener("change", ({ target }) => (target.name !== "name" || saveButton.disabled) && read());
  return {
    node: [dropZone(chosen, choose), settings, reading],
    chooseFrom: (fetchFile) => reading.load(() => fetchFile().then(choose)),
  };
}

/** A browser will not send a file that was edited after it was chosen, and would blame the network. */
async function checkUnchanged(file) {
  try {
    await file.slice(0, 1).text();
  } catch {
    throw new Problem({ code: "file_changed", detail: `${file.name} has changed or cannot be read. Choose it again.` });
  }
}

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
