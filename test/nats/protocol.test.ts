import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { connect } from "@nats-io/transport-node";
import fc from "fast-check";
import { afterAll, describe, expect, it, onTestFinished } from "vitest";
import { z } from "zod";
import { QueuedRun } from "#orchestrator/cluster/run-queue.js";
import { NOTICES } from "#protocol/nats/notices.js";
import { Message } from "#protocol/wire/message.js";
import { ROOT, start, until } from "../support.js";
import { startNats } from "./server.js";

const server = await startNats();
afterAll(() => server.stop());

async function bareClient() {
  const nc = await connect({ servers: server.url });
  onTestFinished(() => nc.close());
  return nc;
}

describe("the documented protocol", () => {
  it("has a JSON Schema that is the one in use; UPDATE_SCHEMA=1 writes it anew", () => {
    const parts = { Message, Ticket: QueuedRun, ...NOTICES };
    const schema = z.toJSONSchema(z.object(parts), { io: "input" });
    const document = { $schema: schema.$schema, $ref: "#/$defs/Message", $defs: schema.properties };
    const file = join(ROOT, "docs/protocol.schema.json");
    if (process.env.UPDATE_SCHEMA) writeFileSync(file, JSON.stringify(document));
    expect(JSON.parse(readFileSync(file, "utf8"))).toEqual(document);
  });

  it("names every field and topic", () => {
    const page = readFileSync(join(ROOT, "docs/protocol.md"), "utf8");
    const names = [...Message.options.flatMap(({ shape }) => Object.keys(shape)), ...Object.keys(NOTICES)];
    expect(names.filter((name) => !page.includes(`\`${name}\``))).toEqual([]);
  });
});

describe("a bare NATS client", () => {
  const agents = {
    main: { mode: "pipeline", stages: ["shout", "count"] },
    shout: { use: () => "never run here", group: "outside" },
    count: (text: any) => `${text} ${text.length}`,
  };

  it("is an agent with the code in the docs", async () => {
    const [, code] = readFileSync(join(ROOT, "docs/protocol.md"), "utf8").match(/```js\n(.*?)```/s)!;
    const [nc, nats] = [await bareClient(), server.fresh()];
    const body = code!.replace(/^(import|const nc) .*$/gm, "").replace(".default.", `.${nats.namespace}.`);
    new Function("nc", body)(nc);
    await nc.flush();
    const app = await start({ nats, agents });
    const results = await Promise.all(["hey", "you"].map((text) => app.run(text)));
    expect(results).toMatchObject([{ output: "HEY 3", usage: { outputTokens: 3 } }, { output: "YOU 3" }]);
  });

  it("can announce itself, and is then listed, described and missed", async () => {
    const [nc, nats] = [await bareClient(), server.fresh()];
    const plugins = [{ name: "shout", description: "Shouts", input: { type: "string" } }];
    const hello = JSON.stringify({ v: 1, id: "1", kind: "notify", sender: "py", topic: "hello", payload: { plugins } });
    const greet = () => nc.publish(`conclave.${nats.namespace}.presence`, hello);
    nc.subscribe(`conclave.${nats.namespace}.roll`, { callback: greet });
    nc.subscribe(`conclave.${nats.namespace}.call.shout`, { queue: "workers", callback: () => void nc.close() });
    await nc.flush();
    const app = await start({ nats, agents });
    expect(await app.describe("shout")).toMatchObject(plugins[0]!);
    expect(await app.cluster!.workers()).toMatchObject([{ id: "py" }]);
    await expect(app.request("shout")).rejects.toMatchObject({ code: "PLUGIN_CRASHED" });
  });

  it("can call and notify a worker's plugins, and no others", async () => {
    const [nc, nats, heard] = [await bareClient(), server.fresh(), [] as unknown[]];
    const echo = (input: unknown) => heard.push(input) && input;
    await start({ nats, agents: { echo: { use: echo, group: "g" }, own: echo } }, { groups: ["g"] });
    const subject = `conclave.${nats.namespace}.call.echo`;
    nc.publish(subject, JSON.stringify({ v: 1, id: "1", kind: "request", to: "own", payload: "smuggled" }));
    nc.publish(subject, JSON.stringify({ v: 1, id: "2", kind: "notify", to: "echo", payload: "note" }));
    const request = JSON.stringify({ v: 1, id: "3", kind: "request", to: "echo", payload: [1] });
    const reply = await nc.request(subject, request, { timeout: 30_000 });
    expect(reply.json()).toMatchObject({ kind: "response", replyTo: "3", payload: [1] });
    expect(heard).toEqual(["note", [1]]);
  });
});

describe("a worker that closes", () => {
  it("hands back a large request that it is still fetching", async () => {
    const [nc, nats] = [await bareClient(), server.fresh()];
    const worker = await start({ nats, agents: { main: { use: () => null, group: "g" } } }, { groups: ["g"] });
    const root = `conclave.${nats.namespace}`;
    const first = (subject: string) => nc.subscribe(`${root}.${subject}`)[Symbol.asyncIterator]().next();
    const [fetching, answer] = [first("body.py"), first("node.py._")];
    const request = { v: 1, id: "1", kind: "request", to: "main", sender: "py", body: { id: 1, bytes: 2e6 } };
    nc.publish(`${root}.call.main`, JSON.stringify(request));
    await fetching;
    await worker.close();
    expect((await answer).value.json()).toMatchObject({ topic: "redirect", replyTo: "1" });
  });
});

describe("an invalid message", () => {
  async function pair() {
    const [nc, nats] = [await bareClient(), server.fresh()];
    const config = { nats, record: false, agents: { main: { use: (input: unknown) => input, group: "g" } } };
    const [worker, app] = [await start(config, { groups: ["g"] }), await start(config)];
    const own = ["call.main", "each.main", "presence", "roll", "stop", `node.${worker.cluster!.id}._`];
    return { nc, worker, app, root: `conclave.${nats.namespace}`, own };
  }

  it("is dropped and counted, on every subject", async () => {
    const { nc, worker, app, root, own } = await pair();
    const faulty = [
      ...["", "not json", "null", "[]", new Uint8Array([255, 0])],
      JSON.stringify({ v: 2, id: "1", kind: "request", to: "main" }),
      JSON.stringify({ v: 1, id: "1", kind: "request", to: "main", sender: "a.>" }),
      JSON.stringify({ v: 1, id: "1", kind: "notify", to: "main", sender: "a", topic: "constructor" }),
      JSON.stringify({ v: 1, id: "1", kind: "notify", to: "main", sender: "a", topic: "check", payload: 1 }),
    ];
    const subjects = [...own, "runs"];
    for (const subject of subjects) for (const data of faulty) nc.publish(`${root}.${subject}`, data);
    await until(() => worker.cluster!.stats.invalid >= subjects.length * faulty.length);
    expect(await app.request("main", "still here")).toBe("still here");
    expect(worker.cluster!.stats.invalid).toBe(subjects.length * faulty.length);
    expect(worker.logs.filter(({ msg }) => msg === "dropped an invalid message")).toHaveLength(2);
  });

  it("ends the call that it belongs to, naming the faulty field", async () => {
    const [nc, nats] = [await bareClient(), server.fresh()];
    const agents = { main: { use: () => "fine", group: "g" }, bare: { use: () => null, group: "outside" } };
    await start({ nats, agents }, { groups: ["g"] });
    nc.subscribe(`conclave.${nats.namespace}.call.bare`, {
      callback(_, message) {
        const { id } = message.json<any>();
        message.respond(JSON.stringify({ v: 1, id, kind: "response", replyTo: id, error: { code: "OOPS" } }));
      },
    });
    await nc.flush();
    const app = await start({ nats, agents, record: false });
    expect(await app.run(null, { agent: "bare" })).toMatchObject({
      error: { code: "INVALID_OUTPUT", message: expect.stringContaining("error.code") },
    });
    expect(await app.run(null, { history: [{ role: "system", content: "" }] as any })).toMatchObject({
      error: { code: "INVALID_INPUT", message: expect.stringContaining("history.0.role") },
    });
    const request = JSON.stringify({ v: 1, id: "1", kind: "request", to: "main", timeout: "5s" });
    const reply = await nc.request(`conclave.${nats.namespace}.call.main`, request, { timeout: 30_000 });
    expect(reply.json()).toMatchObject({ replyTo: "1", error: { message: expect.stringContaining("timeout") } });
  });

  it("harms nothing, whatever mix of right and wrong fields it has", async () => {
    const { nc, app, root, own } = await pair();
    const progress = { round: 1, calls: { 1: 5 } };
    const deep = JSON.parse(`${"[".repeat(3000)}${"]".repeat(3000)}`);
    const message = fc.record(
      {
        v: fc.constant(1),
        id: fc.constantFrom("1", "__proto__"),
        kind: fc.constantFrom("request", "notify", "notify", "response"),
        to: fc.constant("main"),
        sender: fc.constant("other"),
        replyTo: fc.constantFrom("1", "0-1", "constructor"),
        topic: fc.constantFrom(...Object.keys(NOTICES)),
        payload: fc.oneof(fc.jsonValue(), fc.constantFrom(null, 3, progress, { code: "TIMEOUT", message: "" })),
        body: fc.record({ id: fc.nat(), bytes: fc.constantFrom(0, 10, 2 ** 40) }),
        state: fc.constant({ main: { deep } }),
        timeout: fc.nat(5),
      },
      { requiredKeys: ["v", "id", "kind", "to"] },
    );
    const samples = fc.sample(fc.tuple(fc.constantFrom(...own), message), { seed: 7, numRuns: 500 });
    for (const [subject, fields] of samples) nc.publish(`${root}.${subject}`, JSON.stringify(fields));
    await nc.flush();
    expect(await app.request("main", "still here")).toBe("still here");
  });
});
