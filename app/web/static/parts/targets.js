// What a dataset's columns seem to measure. The user sees each guess, and can change it.

// Each kind, with the names that suggest it.
export const KINDS = [
  ["et0", "Reference ET0", /^et[0o]/i],
  ["load", "Electric load", /load|demand|\b[kmg]wh?\b|_[kmg]wh?$|负荷/i],
  ["runoff", "River runoff", /runoff|discharge|flow|径流|流量/i],
  ["vegetation", "Vegetation", /ndvi|biomass|植被/i],
  ["generic", "Something else", /^/],
];
const OTHERS_FORECAST = /forecast|预测|预报/i;

export const kindOf = (column) => KINDS.find(([, , names]) => names.test(column))[0];
export const numericColumns = (dataset) => dataset.columns.filter((name) => !dataset.text_columns.includes(name));

/** Published files often put a station's number, or the publisher's own forecast, before the readings. */
export function likelyTarget(dataset, firstRows) {
  const measured = numericColumns(dataset).filter((name) => !OTHERS_FORECAST.test(name));
  return (
    dataset.station?.column ??
    measured.find((name) => kindOf(name) !== "generic") ??
    measured.find((name) => new Set(firstRows[name]).size > 1)
  );
}
