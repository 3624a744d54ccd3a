// conclave.schema.json is written by this test. After changing a setting: npx vitest run test/config/schema --update
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { Ajv2020 } from "ajv/dist/2020.js";
import { expect, test } from "vitest";
import { parse } from "yaml";
import { builtins } from "#builtins.js";
import { editorSchema } from "#config/editor-schema.js";
import { ROOT } from "../support.js";

const schema = await editorSchema(builtins);
const validate = new Ajv2020({ strict: false, validateFormats: false }).compile(schema);

test("the published schema is in step with the code", async () => {
  await expect(`${JSON.stringify(schema)}\n`).toMatchFileSnapshot(join(ROOT, "conclave.schema.json"));
});

test.each(["support", "report", "debate"])("it accepts the %s example", (example) => {
  validate(parse(readFileSync(join(ROOT, "examples", example, "conclave.yaml"), "utf8"), { merge: true }));
  expect(validate.errors).toBeNull();
});

test.each([
  { agnets: {} },
  { agents: { a: { mode: "pipeline", stages: ["x"], stagse: [] } } },
  { agents: { a: { model: "m", instrucions: "x" } } },
  { plugins: { a: { use: "./a.ts", isolation: "proces" } } },
  { plugins: { a: { use: "openai-compatible", config: { baseURL: "x" } } } },
])("it refuses %j", (config) => {
  expect(validate(config)).toBe(false);
});
