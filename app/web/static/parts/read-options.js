// The options for reading a file. Their names, choices and hints come from the API's own description.

import { get } from "../lib/api.js";
import { el } from "../lib/dom.js";
import { sentence } from "../lib/format.js";
import { field, fieldGrid, numberInput, select } from "../lib/forms.js";
import { more, note } from "../lib/widgets.js";

const USUAL = ["timezone", "layout", "stamps"];
const SET_ELSEWHERE = ["file", "name", "dry_run", "overview", "station", "variables"];
const STATION = {
  latitude: "Degrees, negative in the south.",
  elevation: "Metres above sea level.",
  wind_height: "Metres above the ground.",
};

export async function uploadOptions(nameField) {
  const { properties } = (await get("openapi.json")).components.schemas.UploadForm;
  const options = readOptions(properties, USUAL, nameField);
  const station = Object.keys(STATION).map((name) => numberInput(name));
  const variables = control("variables", properties.variables);
  const stationFields = fieldGrid(
    station.map((input) => field(sentence(input.name), input, STATION[input.name])),
    field("Variables", variables, hint(properties.variables)),
  );
  return {
    ...options,
    node: [
      options.node,
      more("Weather station", note("With a station, the dataset gets a column of daily ET0."), stationFields),
    ],
    addTo(body) {
      options.addTo(body);
      if (variables.value) body.append("variables", variables.value);
      const given = station.filter((input) => input.value).map((input) => [input.name, input.valueAsNumber]);
      if (given.length) body.append("station", JSON.stringify(Object.fromEntries(given)));
    },
  };
}

export async function appendOptions() {
  const { content } = (await get("openapi.json")).paths["/datasets/{name}/rows"].patch.requestBody;
  const options = readOptions(content["multipart/form-data"].schema.properties, []);
  return { ...options, node: [note("An option that is not set is that of the dataset's first file."), options.node] };
}

/** `properties` are those of a form's schema. The `usual` ones are in sight, after `firstField`. */
function readOptions(properties, usual, firstField) {
  const options = Object.keys(properties).filter((name) => !SET_ELSEWHERE.includes(name));
  const controls = Object.fromEntries(options.map((name) => [name, control(name, properties[name])]));
  const labelled = (name) => field(sentence(name), controls[name], hint(properties[name]));
  const inSight = fieldGrid(firstField, usual.map(labelled));
  return {
    node: [
      inSight,
      more("More options", fieldGrid(options.filter((name) => !usual.includes(name)).map(labelled))),
      el.datalist(
        { id: "zones" },
        ["UTC", ...Intl.supportedValuesOf("timeZone")].map((value) => el.option({ value })),
      ),
    ],

    addTo(body) {
      for (const name of options) {
        for (const line of controls[name].value.split("\n").filter(Boolean)) body.append(name, line);
      }
    },

    /** Marks the options that a refusal names, and brings them into sight. */
    pointAt(detail) {
      for (const name of options) {
        const isNamed = new RegExp(`\`${name}[\`=]|^${name} is `).test(detail);
        controls[name].ariaInvalid = isNamed;
        if (isNamed && controls[name].closest("details:not([open])")) inSight.append(controls[name].parentElement);
      }
    },
  };
}

const kindOf = (schema) => schema.anyOf?.[0] ?? schema;
const hint = (schema) => [
  schema.description?.replaceAll("`", ""),
  kindOf(schema).type === "array" && " One on each line.",
];

function control(name, schema) {
  const kind = kindOf(schema);
  if (kind.enum) return select({ name }, [["", "Not set"], ...kind.enum]);
  if (kind.type === "boolean") return select({ name }, [["", "Not set"], "true", "false"]);
  if (kind.type === "array") return el.textarea({ name, rows: 1 });
  return el.input({ name, list: name.endsWith("timezone") && "zones", autocomplete: "off", spellcheck: "false" });
}
