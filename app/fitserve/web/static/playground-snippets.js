// The request in the form, as code to paste elsewhere. A key is read from the environment.

import { hasKey, modelPath, query } from "./api.js";

const root = () => new URL(".", location.href).href;

function lines(row, literal, indent) {
  const pairs = Object.entries(row).map(([name, value]) => `${literal(name)}: ${literal(value)}`);
  return `{\n${pairs.map((pair) => `${indent}  ${pair}`).join(",\n")}\n${indent}}`;
}

const shellQuoted = (text) => `'${text.replaceAll("'", String.raw`'\''`)}'`;

export function curl(model, row, options) {
  const url = `${root()}${modelPath(model)}/predict${query(options)}`;
  return [
    `curl ${shellQuoted(url)}`,
    ...(hasKey() ? ['-H "X-API-Key: $FITSERVE_API_KEY"'] : []),
    "-H 'Content-Type: application/json'",
    `-d ${shellQuoted(lines(row, (value) => JSON.stringify(value), "  "))}`,
  ].join(" \\\n  ");
}

const CONSTANTS = new Map([[null, "None"], [true, "True"], [false, "False"]]);

export function python(model, row, options) {
  const literal = (value) => CONSTANTS.get(value) ?? JSON.stringify(value);
  const key = hasKey() ? ', api_key=os.environ["FITSERVE_API_KEY"]' : "";
  const keywords = Object.entries(options).map(([name, value]) => `, ${name}=${value}`).join("");
  return [
    ...(hasKey() ? ["import os"] : []),
    "import fitserve",
    "",
    `client = fitserve.Client(${literal(root().slice(0, -1))}${key})`,
    `row = ${lines(row, literal, "").replaceAll("\n  ", "\n    ")}`,
    `print(client.predict(${literal(model.name)}, row${keywords}))`,
  ].join("\n");
}
