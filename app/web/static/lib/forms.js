// Labelled controls, and buttons that call the server.

import { call } from "./api.js";
import { el, fill } from "./dom.js";
import { button, problemNotice } from "./widgets.js";

let fields = 0;

export function field(label, control, hint) {
  control.id = `field-${++fields}`;
  if (hint) control.setAttribute("aria-describedby", `${control.id}-hint`);
  return el.div(
    { class: "field" },
    el.label({ for: control.id }, label),
    control,
    hint && el.small({ id: `${control.id}-hint` }, hint),
  );
}

export const fieldGrid = (...content) => el.div({ class: "fields" }, content);
export const toolbar = (...content) => el.div({ class: "toolbar" }, content);
export const numberInput = (name, attributes) => el.input({ name, type: "number", step: "any", ...attributes });

/** A choice is a value, or `[value, label]`. */
export function select(attributes, choices, chosen) {
  const pairs = choices.map((choice) => (Array.isArray(choice) ? choice : [choice, choice]));
  return el.select(
    attributes,
    pairs.map(([value, label]) => el.option({ value, selected: value === chosen }, label)),
  );
}

/** A form that the page itself sends. */
export function form(onsubmit, ...content) {
  const node = el.form(content);
  node.addEventListener("submit", (event) => {
    event.preventDefault();
    onsubmit();
  });
  return node;
}

/** `act`, made to run once at a time and to show in `outcome` why it failed. */
export function guarded(outcome, act) {
  let isRunning = false;
  return async (...values) => {
    if (isRunning) return;
    isRunning = true;
    fill(outcome).ariaBusy = true;
    try {
      await act(...values);
    } catch (error) {
      fill(outcome, problemNotice(error)).scrollIntoView({ block: "nearest" });
    }
    isRunning = outcome.ariaBusy = false;
  };
}

export const confirmedButton = (label, question, act) => button(label, () => confirm(question) && act());

/** A refusal shows in `outcome`. */
export function deleteButton(label, question, url, outcome, afterwards) {
  const act = guarded(outcome, () => call(url, { method: "DELETE" }).then(afterwards));
  const node = confirmedButton(label, `${question} This cannot be undone.`, act);
  node.classList.add("danger");
  return node;
}
