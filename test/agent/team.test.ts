import { definePlugin } from "conclave-agents/plugin";
import { describe, expect, test } from "vitest";
import { z } from "zod";
import { cli, project } from "../support.js";
import { calling, echo, startScripted } from "./helpers.js";

const conversation = "c";

describe("under a router", () => {
  const agents = {
    shipping: { model: "llm", description: "Parcels", handoffs: ["main"] },
    desk: { mode: "router", routes: { main: { match: ["bill"] }, shipping: { match: ["parcel"] } } },
  };

  test("an agent hands off with the history, which the next agent then keeps", async () => {
    const script = ["It is 5.", calling(["hand_off", { to: "shipping", note: "lost box" }]), "Found it.", "Monday."];
    const { app, requests, said } = await startScripted(script, { handoffs: ["shipping"] }, {}, agents);
    const ask = (text: string) => app.run(text, { agent: "desk", conversation });
    await ask("my bill?");
    expect(await ask("billed, but no box")).toMatchObject({ output: "Found it.", details: { agent: "shipping" } });
    await ask("when is the parcel due?");
    expect(requests[0].tools[0].description).toContain("- shipping: Parcels");
    expect(said(2)).toEqual(["my bill?", "It is 5.", expect.stringContaining("lost box"), "billed, but no box"]);
    expect(said(3)).toEqual([...said(2), "Found it.", "when is the parcel due?"]);
  });

  test.each([true, false])("the next agent learns of a tool beside hand_off (idempotent: %s)", async (idempotent) => {
    const script = [calling(["find", { id: 7 }], ["hand_off", { to: "shipping" }]), "Found it.", "Monday."];
    const find = { use: () => "crate 42 in Lyon", idempotent };
    const { app, said } = await startScripted(script, { tools: ["find"], handoffs: ["shipping"] }, { find }, agents);
    const result = await app.run("my bill?", { agent: "desk", conversation });
    await app.run("when?", { agent: "desk", conversation });
    for (const request of [1, 2]) expect(said(request).join()).toMatch(/find with .*7.* gave "crate 42 in Lyon"/);
    expect(JSON.stringify(result)).not.toContain("Lyon");
  });

  test("an agent that takes over after 30 turns sees the opening request", async () => {
    const script = [...Array(30).fill("I see."), calling(["hand_off", { to: "shipping" }]), "Found it."];
    const { app, said } = await startScripted(script, { handoffs: ["shipping"] }, {}, agents);
    for (let i = 0; i <= 30; i++) await app.run(`bill ${i}`, { agent: "desk", conversation });
    expect([said(31)[0], said(31).length]).toEqual(["bill 0", 61]);
  });

  test("an agent that has spoken before keeps every turn that is handed to it, once", async () => {
    const toMain = calling(["hand_off", { to: "main" }]);
    const script = ["P1", calling(["echo"]), "B1", "B2", "P2", "P3", toMain, "B3", "B4"];
    const { app, said } = await startScripted(script, { tools: ["echo"] }, { echo }, agents);
    for (const text of ["parcel 1", "bill", "yes", "parcel 2", "yes", "parcel 3", "ok"]) {
      await app.run(text, { agent: "desk", conversation });
    }
    const turns = [
      ["parcel 1", "P1"],
      ["bill", "", {}, "B1"],
      ["yes", "B2"],
      ["parcel 2", "P2"],
      ["yes", "P3"],
    ];
    expect(said(8)).toEqual([...turns.flat(), "parcel 3", "B3", "ok"]);
  });

  test("an agent shares its memory with direct runs, where it cannot hand off", async () => {
    const script = ["It is 5.", calling(["hand_off", { to: "shipping" }]), "I cannot."];
    const { app, requests, said } = await startScripted(script, { handoffs: ["shipping"] }, {}, agents);
    await app.run("my bill?", { agent: "desk", conversation });
    expect(await app.run("and my box?", { conversation })).toMatchObject({ output: "I cannot." });
    expect(said(1)).toEqual(["my bill?", "It is 5.", "and my box?"]);
    expect(requests[1].tools).toBeUndefined();
  });
});

describe("a tool that needs approval", () => {
  async function pause(...rest: string[]) {
    const ran: string[] = [];
    const plugins = { look: { use: () => ran.push("look") }, refund: { use: () => ran.push("refund") } };
    const tools = ["look", { name: "refund", approval: true }];
    const scripted = await startScripted([calling(["refund"], ["look"]), ...rest], { tools }, plugins);
    const paused = await scripted.app.run("refund me", { conversation });
    expect([paused.ok || paused.error.code, ran]).toEqual(["PAUSED", ["look"]]);
    return { ...scripted, ran, runId: paused.runId };
  }

  test("runs once approved, with nothing else run again, even if the conversation went on meanwhile", async () => {
    const { app, ran, runId, said } = await pause("Soon.", "Refunded.", "Welcome.");
    await app.run("any news?", { conversation });
    expect(await app.runs.approve(runId)).toMatchObject({ output: "Refunded." });
    await app.run("thanks", { conversation });
    expect(said(3)).toEqual(["any news?", "Soon.", "refund me", "", 2, 1, "Refunded.", "thanks"]);
    expect(await app.runs.replay(runId)).toMatchObject({ output: "Refunded." });
    expect(ran).toEqual(["look", "refund"]);
  });

  test("tells the model when it is rejected", async () => {
    const { app, ran, runId, said } = await pause("Sorry.");
    expect(await app.runs.approve(runId, { reject: true, reason: "too late" })).toMatchObject({ output: "Sorry." });
    expect(said(1)[2]).toMatch(/REJECTED.*too late/);
    expect(ran).toEqual(["look"]);
  });
});

test("a replaced tool is described afresh", async () => {
  const { app, requests } = await startScripted(["a", "b"], { tools: ["echo"] }, { echo });
  await app.run("go");
  await app.configure("echo", { use: definePlugin({ description: "New", input: z.string(), execute: () => 1 }) });
  await app.run("go");
  expect(requests.map(({ tools }) => tools[0].description)).toEqual([undefined, "New"]);
});

test("a tool that cannot start leaves the agent working, and the model learns why", async () => {
  const down = definePlugin({ setup: () => Promise.reject(new Error("no server")), tools: () => [], execute: () => 1 });
  const { app, said } = await startScripted([calling(["down"]), "sorry"], { tools: ["down"] }, { down: { use: down } });
  expect(await app.run("go")).toMatchObject({ output: "sorry" });
  expect(said(1).at(-1)).toContain("no server");
});

test("a misspelt handoff, or a tool of a plugin that lists none, stops the start", async () => {
  await expect(startScripted([], { handoffs: ["eccho"] }, { echo })).rejects.toThrow(/handoffs.*did you mean "echo"/);
  await expect(startScripted([], { tools: ["echo.up"] }, { echo })).rejects.toThrow('there is no tool "echo.up"');
});

test("check finds a misspelt tool of a plugin that has several", async () => {
  const cwd = project({
    "files.mjs": 'export default { tools: () => [{ name: "read" }], execute: () => 1 };',
    "conclave.yaml": `agents:
      files: { use: ./files.mjs, isolation: inline }
      main: { model: files, tools: ["\${TOOL}"] }`,
  });
  expect(await cli(["check"], { cwd, env: { TOOL: "files.read" } })).toMatchObject({ code: 0 });
  const stderr = expect.stringContaining('did you mean "files.read"');
  expect(await cli(["check"], { cwd, env: { TOOL: "files.reed" } })).toMatchObject({ code: 2, stderr });
});

describe("in a conversation, the calls of one run see earlier runs but not one another", () => {
  const seen = (requests: any[]) =>
    requests.map(({ messages }) => messages.slice(0, -1).map((each: any) => each.content));

  test.each(["main", "wrapped"])("as the seats that %s holds in a debate", async (member) => {
    const agents = {
      panel: { mode: "debate", members: [member, member], rounds: 2 },
      wrapped: { mode: "pipeline", stages: ["echo", "main"] },
    };
    const { app, requests } = await startScripted(["A", "B", "C", "C", "D", "D"], {}, { echo }, agents);
    await app.run("first", { agent: "panel", conversation });
    await app.run("second", { agent: "panel", conversation });
    const earlier = seen(requests);
    expect(earlier.slice(0, 4)).toEqual([[], [], [], []]);
    expect([earlier[4][0], earlier[5]]).toEqual(["first", earlier[4]]);
  });

  test("as the items of a pipeline", async () => {
    const agents = { all: { mode: "pipeline", stages: [{ agent: "main", each: true, concurrency: 1 }] } };
    const { app, requests } = await startScripted(["A", "B", "C", "D"], { memory: { turns: 1 } }, {}, agents);
    await app.run(["a", "b"], { agent: "all", conversation });
    await app.run(["c", "d"], { agent: "all", conversation });
    expect(seen(requests)).toEqual([[], [], ["b", "B"], ["b", "B"]]);
  });
});
