import { definePlugin } from "conclave-agents/plugin";
import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { z } from "zod";
import { assignAliases } from "#agents/loop/aliases.js";
import { gate } from "../support.js";
import { calling, echo, startScripted } from "./helpers.js";

const add = {
  use: definePlugin({
    description: "Adds two numbers",
    input: z.object({ a: z.number().describe("The first"), b: z.number() }),
    execute: ({ a, b }) => a + b,
  }),
};
const names = (request: any) => request.tools.map((tool: any) => tool.name);
const results = (request: any) => request.messages.filter((message: any) => message.role === "tool");

describe("what the model sees", () => {
  test("comes from the plugin's zod schema", async () => {
    const { app, requests } = await startScripted(["ok"], { tools: ["add"] }, { add });
    await app.run("go");
    const properties = { a: { type: "number", description: "The first" }, b: { type: "number" } };
    const input = { type: "object", properties, required: ["a", "b"] };
    expect(requests[0].tools).toEqual([{ name: "add", description: "Adds two numbers", input }]);
  });

  test("can be overridden, and the override is checked", async () => {
    const input = { type: "object", properties: { id: { type: "integer" } }, required: ["id"] };
    const tool = { name: "echo", description: "Finds an order", input };
    const script = [calling(["echo", { id: "x" }], ["echo", { id: 1 }]), "ok"];
    const { app, requests, said } = await startScripted(script, { tools: [tool] }, { echo });
    await app.run("go");
    expect(requests[0].tools).toEqual([tool]);
    expect(said(1).slice(2)).toEqual([expect.stringMatching(/INVALID_INPUT.*id: /), { id: 1 }]);
  });

  test("is always an object, whatever the tool takes", async () => {
    const Tree: z.ZodType = z.lazy(() => z.array(Tree));
    const tree = { use: definePlugin({ input: Tree, execute: (input) => input }) };
    const script = [calling(["tree", { input: [[]] }], ["echo", { input: "text" }], ["echo", { x: 1 }]), "ok"];
    const { app, requests, said } = await startScripted(script, { tools: ["tree", "echo"] }, { tree, echo });
    await app.run("go");
    expect(requests[0].tools.map((tool: any) => tool.input.type)).toEqual(["object", "object"]);
    expect(requests[0].tools[0].input.properties.input).toEqual({
      type: "array",
      items: { $ref: "#/properties/input" },
    });
    expect(said(1).slice(2)).toEqual([[[]], "text", { x: 1 }]);
  });

  test("is all the tools of a plugin that has several, or one of them", async () => {
    const tools = () => [{ name: "read", description: "Reads" }, { name: "write" }];
    const files = { use: definePlugin({ tools, execute: (_, ctx) => ctx.tool }) };
    const script = [calling(["files_write"]), "ok", "ok"];
    const main = { tools: [{ name: "files.write", description: "Saves" }, "files"] };
    const { app, requests, said } = await startScripted(
      script,
      main,
      { files },
      { reader: { model: "llm", tools: ["files.read"] } },
    );
    await app.run("go");
    await app.run("go", { agent: "reader" });
    expect(requests[0].tools).toMatchObject([
      { name: "files_write", description: "Saves" },
      { name: "files_read", description: "Reads" },
    ]);
    expect(said(1).at(-1)).toBe("write");
    expect(names(requests[2])).toEqual(["files_read"]);
  });

  test("grows by a group when the model opens it", async () => {
    const toolGroups = {
      sums: { description: "Arithmetic", tools: ["add"] },
      misc: { description: "Other", tools: ["echo"] },
    };
    const script = [
      calling(["open_tools", { group: "sum" }]),
      calling(["open_tools", { group: "sums" }]),
      calling(["add", { a: 1, b: 2 }]),
      "3",
    ];
    const { app, requests, said } = await startScripted(script, { toolGroups }, { add, echo });
    await app.run("go");
    expect(requests[0].tools[0].description).toContain("- sums: Arithmetic");
    expect(said(1).at(-1)).toContain('did you mean "sums"');
    expect(requests.slice(1, 3).map(names)).toEqual([["open_tools"], ["add", "open_tools"]]);
    expect(said(3).at(-1)).toBe(3);
  });
});

describe("aliases", () => {
  test("lead back to the right tool", async () => {
    const real = ["math.add", "math_add", "text.trim", "查询订单", "查询天气", "x".repeat(70)];
    const plugins = Object.fromEntries(real.map((name) => [name, { use: () => name }]));
    const callAll = (request: any) => calling(...names(request).map((name: string) => [name]));
    const { app, requests, said } = await startScripted([callAll, "ok"], { tools: real }, plugins);
    await app.run("go");
    expect(said(1).slice(2)).toEqual(real);
    expect(names(requests[0]).slice(1, 3)).toEqual(["math_add", "text_trim"]);
    expect(requests[0].tools[3].description).toBe("查询订单");
  });

  test("are accepted by providers, never collide, and do not depend on order", () => {
    const name = fc.string({
      unit: fc.constantFrom("a", ".", "_", "1", "中", "a".repeat(63)),
      minLength: 1,
      maxLength: 4,
    });
    const property = fc.property(fc.uniqueArray(name), (given) => {
      // Other names are made to equal the aliases that these would have had.
      const all = [...new Set([...given, ...assignAliases(given).values()])];
      const aliases = assignAliases(all);
      expect(new Set(aliases.values()).size).toBe(all.length);
      for (const alias of aliases.values()) expect(alias).toMatch(/^[a-zA-Z_][\w-]{0,63}$/);
      expect(assignAliases(all.toReversed())).toEqual(aliases);
    });
    fc.assert(property, { seed: 1 });
  });
});

describe("calls", () => {
  test("run together, and their results keep the order of the calls", async () => {
    const opened = gate();
    const plugins = { slow: { use: () => opened.then(() => "slow") }, fast: { use: () => opened.open() ?? "fast" } };
    const { app, said } = await startScripted(
      [calling(["slow"], ["fast"]), "ok"],
      { tools: ["slow", "fast"] },
      plugins,
    );
    await app.run("go");
    expect(said(1).slice(2)).toEqual(["slow", "fast"]);
  });

  test("get one result each, even with missing or repeated ids", async () => {
    const toolCalls = ["a", "a", "", "call_1_1"].map((id, input) => ({ id, name: "echo", input }));
    const { app, requests } = await startScripted([{ toolCalls }, "ok"], { tools: ["echo"] }, { echo });
    await app.run("go");
    const ids = requests[1].messages[1].toolCalls.map((call: any) => call.id);
    expect(new Set(ids.filter(Boolean)).size).toBe(4);
    expect(results(requests[1])).toMatchObject(ids.map((id: string, content: number) => ({ id, content })));
  });

  test.each(["", "  ", "null"])("with arguments %j get {}", async (text) => {
    const { app, said } = await startScripted(
      [{ toolCalls: [{ name: "echo", arguments: text }] }, "ok"],
      { tools: ["echo"] },
      { echo },
    );
    await app.run("go");
    expect(said(1).at(-1)).toEqual({});
  });

  test.each([
    ["malformed arguments", "add", '{"a":1,', /not valid JSON/],
    ["invalid arguments", "add", '{"a":1,"b":"2"}', /INVALID_INPUT.*b: .*expected number/],
    ["an unknown tool", "ad", "{}", /no tool "ad"; did you mean "add"/],
    ["a plugin that is not its tool", "echo", "{}", /no tool "echo"; choose from: add, hang, boom/],
    ["a timeout", "hang", "{}", /TIMEOUT/],
    ["a throw", "boom", "{}", /PLUGIN_FAILED.*out of stock/],
  ])("with %s come back to the model as an error", async (_, name, text, message) => {
    const plugins = {
      add,
      echo,
      hang: { use: (_: unknown, ctx: any) => new Promise((resolve) => ctx.onAbort(resolve)) },
      boom: { use: () => Promise.reject(new Error("out of stock")) },
    };
    const tools = ["add", { name: "hang", timeout: "10ms" }, "boom"];
    const { app, requests } = await startScripted(
      [{ toolCalls: [{ name, arguments: text }] }, "sorry"],
      { tools },
      plugins,
    );
    expect(await app.run("go")).toMatchObject({ output: "sorry" });
    expect(results(requests[1])).toMatchObject([{ isError: true, content: expect.stringMatching(message) }]);
  });

  test("with an oversized result have it cut visibly, between characters", async () => {
    const script = [calling(["echo", { input: "😀".repeat(10) }]), "ok"];
    const { app, said } = await startScripted(script, { tools: ["echo"], maxResultLength: 5 }, { echo });
    await app.run("go");
    expect(said(1).at(-1)).toBe("😀😀\n[cut: 16 of 20 characters are not shown]");
  });

  test("reach coordinators", async () => {
    const shout = { use: (text: string) => text.toUpperCase() };
    const flow = { mode: "pipeline", stages: ["shout"], description: "Shouts" };
    const { app, requests, said } = await startScripted(
      [calling(["flow", { input: "hey" }]), "ok"],
      { tools: ["flow"] },
      { shout },
      { flow },
    );
    await app.run("go");
    expect([requests[0].tools[0].description, said(1).at(-1)]).toEqual(["Shouts", "HEY"]);
  });
});

test.each([z.void(), z.string().optional()])(
  "a tool that needs no input can be called with none (%#)",
  async (input) => {
    const ping = { use: definePlugin({ input: input as z.ZodType, execute: (got) => typeof got }) };
    const { app, said } = await startScripted([calling(["ping"]), "ok"], { tools: ["ping"] }, { ping });
    await app.run("go");
    expect([said(1).at(-1), await app.request("ping")]).toEqual(["undefined", "undefined"]);
  },
);
