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

/** Shows `render(await read())`, and again whenever the `gist` of that data changes. `update()` looks at once. */
export function watched(read, render, { everySeconds = 2, gist = (data) => data } = {}) {
  const node = slot();
  let shown, latest, timer;
  node.update = async () => {
    clearTimeout(timer);
    const reading = (latest = read());
    const data = await reading.catch((error) => error);
    if (reading !== latest || hasLeft(data)) return;
    const state = data instanceof Error ? data.message : JSON.stringify(gist(data));
    if (state !== shown) node.load(() => reading.then(render));
    shown = state;
    // No later call can succeed with a key that is too narrow.
    if (data?.code === "scope_too_narrow") return;
    timer = setTimeout(() => node.isConnected && node.update(), 1000 * everySeconds);
  };
  node.ariaBusy = true;
  node.update();
  return node;
}
