import { spawnSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { project, ROOT, start } from "../support.js";

/** Compiles a program that imports the built package, and gives what the compiler prints. */
function compile(statements: string[], ...flags: string[]): string {
  const header = `import { defineConfig } from ${JSON.stringify(join(ROOT, "dist/index.js"))};`;
  const compilerOptions = { module: "nodenext", strict: true, skipLibCheck: true, noEmit: true };
  const dir = project({
    "main.mts": [header, ...statements].join("\n"),
    "tsconfig.json": JSON.stringify({ compilerOptions }),
  });
  return spawnSync("npx", ["tsc", "-p", dir, ...flags], { encoding: "utf8" }).stdout;
}

/** Values that between them use every key and choice of a JSON Schema. */
function samplesOf(schema: any): unknown[] {
  if (schema.$ref) return [];
  if (schema.anyOf) return schema.anyOf.flatMap(samplesOf);
  if (schema.enum || schema.const) return schema.enum ?? [schema.const];
  if (schema.items) return [samplesOf(schema.items)];
  if (schema.type === "object") {
    const fields = Object.entries(schema.properties ?? { any: schema.additionalProperties });
    return [{}, ...fields.flatMap(([key, field]) => samplesOf(field).map((value) => ({ [key]: value })))];
  }
  return [{ number: 1, integer: 1, boolean: true }[schema.type as string] ?? "a"];
}

// The types come from what the schemas give. The editor's schema says what they take, which a transform may change.
const { allOf } = JSON.parse(readFileSync(join(ROOT, "conclave.schema.json"), "utf8")).$defs.entry.anyOf[1];
const builtins: { use: string; schema: unknown }[] = allOf
  .filter((rule: any) => rule.if.properties?.use)
  .map((rule: any) => ({ use: rule.if.properties.use.const, schema: rule.then.properties.config }));
const configWith = (use: string, config: unknown) =>
  `defineConfig(${JSON.stringify({ plugins: { a: { use, config } } })});`;

test("every key and choice that a built-in takes compiles", () => {
  const statements = builtins.flatMap(({ use, schema }) => samplesOf(schema).map((config) => configWith(use, config)));
  expect(statements).toContain(
    configWith("http", { hosts: [{}, { host: "a" }, { headers: {} }, { headers: { any: "a" } }, "a"] }),
  );
  expect(compile(statements)).toBe("");
});

test("every built-in refuses a key that it does not take", () => {
  const errors = compile(builtins.map(({ use }) => configWith(use, { [`not-${use}`]: 1 })));
  expect(builtins.length).toBeGreaterThan(30);
  for (const { use } of builtins) expect(errors).toContain(`unknown key not-${use}"`);
});

test("a user's compiler does not read the libraries that built-ins use", () => {
  const files = compile([], "--listFilesOnly");
  expect(files).toContain("typed-builtins.d.ts");
  expect(files).not.toMatch(/node_modules\/(@modelcontextprotocol|@a2a-js|@huggingface|onnxruntime[\w-]*|undici)\//);
});

test("a mode one letter from a built-in's may be a package, which is why it compiles", async () => {
  const dir = project({
    "node_modules/routr/package.json": JSON.stringify({ name: "routr", type: "module", main: "index.js" }),
    "node_modules/routr/index.js": "export default (_input, ctx) => ctx.config.answer;",
  });
  const app = await start({ agents: { main: { mode: "routr", answer: 7, isolation: "inline" } } }, { dir });
  expect(await app.request("main")).toBe(7);
});
