// Moving between pages from code.

export const go = (route) => location.assign(`#/${route}`);

/** Builds the present page again, from what the server now has. */
export function refresh() {
  dispatchEvent(new HashChangeEvent("hashchange"));
}
