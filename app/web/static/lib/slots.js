// Places in a page whose content arrives later, or changes.

import { hasLeft } from "./api.js";
import { el, fill } from "./dom.js";
import { problemNotice } from "./widgets.js";

/** `load(make)` shows what `make` resolves to, or why it failed. Only the latest load counts. */
export function slot(first) {
  const node = el.div({ class: "slot" });
  let latest;
  node.load = async (make) => {
    const turn = (latest = Symbol());
    node.ariaBusy = true;
    const content = await make().catch(problemNotice);
    if (turn === latest) fill(node, content).ariaBusy = false;
  };
  if (first) node.load(first);
  return node;
}

/** Shows `render(await read())`, and again whenever that data changes. */
export function watched(read, render, everySeconds = 2) {
  const node = slot();
  let shown;
  async function refresh() {
    const reading = read();
    const data = await reading.catch((error) => error);
    const state = data instanceof Error ? data.message : JSON.stringify(data);
    if (state !== shown) node.load(() => reading.then(render));
    shown = state;
    // No later call can succeed with a key that is too narrow, or for a page that has been left.
    if (hasLeft(data) || data.code === "scope_too_narrow") return;
    setTimeout(() => node.isConnected && refresh(), 1000 * everySeconds);
  }
  refresh();
  return node;
}
