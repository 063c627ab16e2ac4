// Arithmetic on the site's clock. A stamp's offset is set aside, so the browser's own zone never enters.

export const HOUR = 3_600_000;
export const DAY = 24 * HOUR;
const LENGTHS = { PTS: 1000, PTM: 60_000, PTH: HOUR, PD: DAY, PM: 31 * DAY };

export const onClock = (stamp) => stamp.slice(0, 19);

/** Also reads the stamps that Plotly writes. */
export const toMillis = (stamp) => Date.parse(`${onClock(stamp).replace(" ", "T")}${stamp.length > 10 ? "Z" : ""}`);
export const toClock = (millis) => onClock(new Date(millis).toISOString());
/** With the offset, where there is one: for ordering the halves of a repeated hour. */
export const toInstant = (stamp) => (stamp === onClock(stamp) ? toMillis(stamp) : Date.parse(stamp));

/** In milliseconds. A month counts as its longest. */
export const lengthOf = (step) => step.match(/\d+/)[0] * LENGTHS[step.replace(/\d+/, "")];
export const isDated = (step) => !step.startsWith("PT");
export const isMonthly = (step) => isDated(step) && step.endsWith("M");

/** A dataset's `start` and `end` parameters that cover these two times of its clock. */
export function covering({ timezone, step }, [from, to]) {
  // The clocks skip some times, so a zone's are asked for in UTC, with room for any offset.
  const [margin, suffix] = timezone && !isDated(step) ? [14 * HOUR, "Z"] : [0, ""];
  const room = margin + lengthOf(step);
  return { start: toClock(from - room) + suffix, end: toClock(to + room) + suffix };
}
