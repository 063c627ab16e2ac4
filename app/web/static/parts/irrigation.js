// The water that one field needs over an ET0 forecast.

import { get, send } from "../lib/api.js";
import { el } from "../lib/dom.js";
import { number, sentence } from "../lib/format.js";
import { field, fieldGrid, form, numberInput, select, toolbar } from "../lib/forms.js";
import { slot } from "../lib/slots.js";
import { figure, longTable, rowsOf } from "../lib/tables.js";
import { card, figures, listNotice, note } from "../lib/widgets.js";

// Each with its label, its first value and its hint.
const NUMBERS = {
  area_ha: ["Area (ha)", 1],
  available_water_mm_per_m: ["Available water (mm/m)", 140, "About 70 in sand, and 180 in clay."],
  depletion_mm: ["Depletion (mm)", null, "What the root zone lacks on the first morning: 0 after a soaking."],
  efficiency: ["Efficiency", 0.8, "The share that reaches the roots."],
};

const tenths = (value) => value.toFixed(1);
const COLUMNS = [
  ["Day", (day) => day.timestamp],
  ["Stage", (day) => sentence(day.stage)],
  figure("ET0 (mm)", "et0", tenths),
  figure("Kc", "kc", (kc) => kc.toFixed(2)),
  figure("Crop demand (mm)", "demand_mm", tenths),
  figure("Depletion (mm)", "depletion_mm", tenths),
  figure("Stress from (mm)", "stress_at_mm", tenths),
  figure("Irrigate (m³)", "m3"),
];

export async function irrigationCard(forecast) {
  const crops = Object.keys(await get("irrigation/crops"));
  const crop = select(
    {},
    crops.map((name) => [name, sentence(name)]),
    "maize",
  );
  const planted = el.input({ type: "date", required: true });
  const numbers = Object.entries(NUMBERS).map(([name, [, value]]) =>
    numberInput(name, { value, min: 0, required: true }),
  );
  const quantile = select({}, [
    ["", "The forecast"],
    ...Object.keys(forecast.quantiles).map((level) => [level, `Its ${level} quantile`]),
  ]);
  const result = slot();

  async function plan() {
    const given = Object.fromEntries(numbers.map((input) => [input.name, input.valueAsNumber]));
    const fields = [{ name: "field", crop: crop.value, planting_date: planted.value, ...given }];
    const reply = await send("POST", "irrigation", {
      et0_forecast: forecast,
      rain_forecast: forecast.timestamp.map(() => 0),
      quantile: quantile.value || null,
      fields,
    });
    const [{ days, demand_mm, irrigation_mm, irrigation_m3, irrigations }] = reply.fields;
    const et0 = forecast.quantiles[quantile.value] ?? forecast.forecast;
    return [
      listNotice("warn", "Warnings", reply.warnings),
      figures(
        ["Crop demand", `${tenths(demand_mm)} mm`, `Over ${et0.length} days`],
        ["Water to order", `${number(Math.round(irrigation_m3))} m³`, `${tenths(irrigation_mm)} mm, losses included`],
        ["First irrigation", irrigations[0]?.date ?? "None", !irrigations.length && "None is due within the forecast"],
      ),
      longTable("Irrigation by day", COLUMNS, rowsOf({ timestamp: reply.timestamp, ...days, et0, m3: reply.daily_m3 })),
    ];
  }

  const inputs = numbers.map((input) => field(NUMBERS[input.name][0], input, NUMBERS[input.name][2]));
  const controls = fieldGrid(field("Crop", crop), field("Planting date", planted), inputs, field("Plan for", quantile));
  const asking = form(
    () => result.load(plan),
    controls,
    toolbar(el.button({ class: "primary" }, "Work out the demand")),
  );
  // An answer never stays beside figures that it did not come from.
  asking.addEventListener("input", () => result.load(async () => null));
  return card(
    "Irrigation demand",
    note("For one field, with no rain and no limit on the pump. ", el.code("POST /irrigation"), " takes those too."),
    asking,
    result,
  );
}
