import { spawnSync } from "node:child_process";
import { toStandardJsonSchema } from "@valibot/to-json-schema";
import { type } from "arktype";
import * as v from "valibot";
import { describe, expect, test } from "vitest";
import { z } from "zod";
import { definePlugin } from "#index.js";
import { runPlugin, scriptedModel } from "#testing/index.js";
import { project, start } from "../support.js";

test("the published types infer agents, and refuse wrong keys, names and inputs", () => {
  const { stdout, status } = spawnSync("npx", ["tsc", "-p", "test/types"], { encoding: "utf8" });
  expect([stdout, status]).toEqual(["", 0]);
});

test.each(["nodenext", "preserve"])("the published types pass the strictest checks with module %s", (module) => {
  const args = ["tsc", "-p", "test/types/tsconfig.strictest.json", "--module", module];
  const { stdout, status } = spawnSync("npx", args, { encoding: "utf8" });
  expect([stdout, status]).toEqual(["", 0]);
});

test("the compiler's errors name the mistake", () => {
  const { stdout } = spawnSync("npx", ["tsc", "-p", "test/types/tsconfig.faults.json"], { encoding: "utf8" });
  expect(stdout).toContain("unknown key instrutions");
  expect(stdout).toContain("unknown key modle");
  expect(stdout).toContain('NoSuchName<"cuont">');
  expect(stdout).toContain('NoSuchName<"retyr">');
  expect(stdout).toContain('MustBeOneOf<"parallel" | "serial">');
  expect(stdout).toContain(`'"mian"' is not assignable to parameter of type '"count" | "main"`);
  expect(stdout).toContain("'number' is not assignable to parameter of type 'string'");
});

const isOrder = (id: string) => id.startsWith("A");
describe.each([
  ["zod", z.object({ orders: z.array(z.string().refine(isOrder)) })],
  ["Valibot", toStandardJsonSchema(v.object({ orders: v.array(v.pipe(v.string(), v.check(isOrder))) }))],
  ["ArkType", type({ orders: type("string").narrow(isOrder).array() })],
])("a schema from %s", (_, schema) => {
  const described = { type: "object", properties: { orders: { items: { type: "string" } } }, required: ["orders"] };

  test("checks a plugin's input, names the faulty field, and describes it", async () => {
    const app = await start({ agents: { main: definePlugin({ input: schema, execute: ({ orders }) => orders[0] }) } });
    expect(await app.request("main", { orders: ["A1"] })).toBe("A1");
    const refused = await app.run({ orders: ["A1", "B2"] });
    expect(refused.error).toMatchObject({ code: "INVALID_INPUT", message: expect.stringContaining("orders.1: ") });
    expect((await app.describe("main")).input).toMatchObject(described);
  });

  test("checks a model's answer", async () => {
    const model = scriptedModel(['{"orders":["B2"]}', '{"orders":["A1"]}']);
    const app = await start({ plugins: { model }, agents: { main: { model: "model", output: schema } } });
    expect(await app.request("main", "Which?")).toEqual({ orders: ["A1"] });
    expect(JSON.stringify(model.requests[1].messages)).toContain("orders.0: ");
  });

  test("describes the answer to a question", async () => {
    const main = (_input, ctx) => ctx.question({ text: "Which?", schema });
    const app = await start({ store: "memory", record: true, agents: { main } });
    expect((await app.run(null)).details.questions[0].schema).toMatchObject(described);
  });
});

test("a model's output schema that gives no JSON Schema is refused, with the fix", async () => {
  const config = { plugins: { model: scriptedModel([]) }, agents: { main: { model: "model", output: v.string() } } };
  await expect(start(config)).rejects.toThrow("toStandardJsonSchema");
});

describe("runPlugin", () => {
  test("gives the result, the calls to fake callees and the chunks, and disposes of the plugin", async () => {
    let isDisposed = false;
    const plugin = definePlugin({
      config: z.object({ currency: z.string() }),
      async execute(order, ctx) {
        await ctx.write("Looking");
        return `${await ctx.request("price", order)} ${ctx.config.currency} for ${ctx.user}`;
      },
      dispose: () => (isDisposed = true),
    });
    const run = await runPlugin(plugin, "A1", { config: { currency: "EUR" }, callees: { price: () => 5 }, user: "u" });
    expect(run).toMatchObject({ ok: true, output: "5 EUR for u", calls: [{ to: "price", input: "A1" }] });
    expect(run.chunks).toEqual([{ type: "text", text: "Looking" }]);
    expect(isDisposed).toBe(true);
  });

  test("runs a file in a process of its own, which may call the callees", async () => {
    const dir = await project({
      "p.ts": 'export default async (n, ctx) => [await ctx.request("next", n), process.pid];',
    });
    const run = await runPlugin(`${dir}/p.ts`, 1, { callees: { next: (n) => n + 1 } });
    expect(run.output[0]).toBe(2);
    expect(run.output[1]).not.toBe(process.pid);
  });
});
