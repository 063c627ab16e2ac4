import { el } from "./dom.js";

/** Saves a reply as a file. A plain link could not send the key. */
export async function download(reply, name) {
  const href = URL.createObjectURL(await reply.blob());
  el.a({ href, download: name }).click();
  URL.revokeObjectURL(href);
}
