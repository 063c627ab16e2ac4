// Places in a page whose content arrives later, or changes.

import { hasLeft, wait } from "./api.js";
import { el, fill } from "./dom.js";
import { problemNotice } from "./widgets.js";

const POLL_S = 2;

/** `load(make)` shows what `make` resolves to, or why it failed. Only the latest load counts. */
export function slot(first) {
  const node = el.div({ class: "slot" });
  let latest;
  node.load = async (make) => {
    const turn = (latest = Symbol());
    node.ariaBusy = true;
    const content = await make().catch((error) => (hasLeft(error) ? null : problemNotice(error)));
    if (turn === latest) fill(node, content).ariaBusy = false;
  };
  if (first) node.load(first);
  return node;
}

/** Shows `render(await read())`, and again whenever that data changes. */
export function watched(read, render) {
  const node = slot();
  let shown;
  async function refresh() {
    const data = read();
    const state = await data.then(JSON.stringify, String);
    if (state !== shown) await node.load(() => data.then(render));
    shown = state;
    return data.then(() => true, (error) => !hasLeft(error) && error.code !== "scope_too_narrow");
  }
  const again = () => wait(POLL_S).then(() => node.isConnected, () => false);
  (async () => {
    while ((await refresh()) && (await again()));
  })();
  return node;
}
