// Which column a job likely forecasts, and as which kind. The user sees each choice, and can change it.

// Each kind of job, with its label and the quantities that suggest it.
export const KINDS = [
  ["et0", "Reference ET0", ["evapotranspiration"]],
  ["load", "Electric load", ["load", "power", "energy"]],
  ["runoff", "River runoff", ["runoff", "discharge", "flow"]],
  ["vegetation", "Vegetation", ["vegetation_index", "biomass"]],
  ["generic", "Something else", []],
];
const OTHERS_FORECAST = /forecast|预测|预报/i;

export const kindOf = (dataset, column) =>
  KINDS.find(([, , quantities]) => quantities.includes(dataset.meanings[column]?.quantity))?.[0] ?? "generic";
export const numericColumns = (dataset) => dataset.columns.filter((name) => !dataset.text_columns.includes(name));

/** Published files often put a station's number, or the publisher's own forecast, before the readings. */
export function likelyTarget(dataset, firstRows) {
  const measured = numericColumns(dataset).filter((name) => !OTHERS_FORECAST.test(name));
  return (
    dataset.station?.column ??
    measured.find((name) => kindOf(dataset, name) !== "generic") ??
    measured.find((name) => new Set(firstRows[name]).size > 1)
  );
}
