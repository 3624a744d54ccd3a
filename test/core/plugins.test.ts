import { createConclave, definePlugin } from "conclave-agents";
import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { canMove, LIFECYCLE } from "#orchestrator/lifecycle/states.js";
import { gate, start, until } from "../support.js";

const status = (app: any, name: string) => app.plugins().find((plugin: any) => plugin.name === name);
const fail = (message: string) => () => {
  throw new Error(message);
};

describe("lifecycle", () => {
  test("a plugin passes through each state in order", async () => {
    const states: string[] = [];
    const watcher = definePlugin({
      on: { "plugin.state": ({ plugin, to }: any) => plugin === "x" && states.push(to) },
    });
    const app = await start({ plugins: { watcher } });
    await app.add("x", () => 1);
    await app.request("x");
    await app.remove("x");
    await app.close();
    expect(states).toEqual(["loaded", "validated", "registered", "initialized", "active", "destroyed"]);
  });

  test("any sequence of operations moves only along the table, and undoes every setup", async () => {
    const operation = fc.tuple(
      fc.constantFrom("add", "addBroken", "addDependent", "call", "disable", "enable", "remove", "reload"),
      fc.constantFrom("a", "b"),
      fc.boolean(),
    );
    await fc.assert(
      fc.asyncProperty(fc.array(operation, { maxLength: 15, size: "max" }), async (operations) => {
        let open = 0;
        const moves: any[] = [];
        const plugin = (isBroken: boolean) => ({
          execute: () => 1,
          async setup(ctx: any) {
            open++;
            ctx.defer(() => open--);
            await new Promise(setImmediate);
            if (isBroken) throw new Error("broken");
          },
        });
        const app = await createConclave(
          { plugins: { watcher: { on: { "plugin.state": (move: any) => moves.push(move) } } } },
          { logLevel: "silent" },
        );
        const pending: Promise<any>[] = [];
        for (const [kind, name, waits] of operations) {
          const act = {
            add: () => app.add(name, plugin(false)),
            addBroken: () => app.add(name, plugin(true)),
            addDependent: () => app.add(name, { use: plugin(false), dependencies: [name === "a" ? "b" : "a"] }),
            call: () => app.request(name),
            disable: () => app.disable(name),
            enable: () => app.enable(name),
            remove: () => app.remove(name),
            reload: () => app.reload(),
          }[kind];
          pending.push(
            act().then(
              () => undefined,
              (error) => error,
            ),
          );
          if (waits) await pending.at(-1);
        }
        const errors = (await Promise.all(pending)).filter(Boolean);
        await app.close();
        expect(errors.filter((error) => !error.code || /cannot go from/.test(error.message))).toEqual([]);
        expect(moves.filter(({ from, to }) => !canMove(from, to))).toEqual([]);
        expect(open).toBe(0);
      }),
      { seed: 3, numRuns: 150 },
    );
  });

  test("every state but the last can end in destroyed", () => {
    expect(Object.keys(LIFECYCLE).filter((state: any) => !canMove(state, "destroyed"))).toEqual(["destroyed"]);
  });

  test("a failed setup is rolled back, frees the name, and leaves the others running", async () => {
    const undone: string[] = [];
    const setup = (ctx: any) => {
      ctx.provide("db", {});
      ctx.defer(() => undone.push("deferred"));
      throw new Error("no database");
    };
    const app = await start({ plugins: { bad: { use: { setup } }, good: () => "fine" } });
    expect(status(app, "bad")).toMatchObject({ state: "failed", reason: '"bad" failed to start: no database' });
    expect([undone, await app.request("good")]).toEqual([["deferred"], "fine"]);
    await app.add("bad", { setup: (ctx: any) => ctx.provide("db", {}), execute: () => "mended" });
    expect(await app.request("bad")).toBe("mended");
    await expect(app.add("good", () => 1)).rejects.toThrow(/taken by both/);
  });

  test("a failed setup is tried again on a later call", async () => {
    let tries = 0;
    const app = await start({
      agents: { main: { setup: () => ++tries < 2 && fail("not yet")(), execute: () => "up" } },
    });
    expect([await app.run(1), await app.run(1)]).toMatchObject([{ ok: false }, { output: "up" }]);
  });

  test("setup and dispose each have a timeout, and a failing dispose still ends in destroyed", async () => {
    const hang = () => new Promise(() => {});
    const warm = (use: object) => ({ use: { execute: () => 1, ...use }, warm: true, startTimeout: "20ms" });
    const app = await start({
      plugins: { slow: warm({ setup: hang }), stuck: warm({ dispose: hang }), angry: warm({ dispose: fail("x") }) },
    });
    expect(status(app, "slow").reason).toMatch(/setup took longer than 20 ms/);
    await app.close();
    expect(app.plugins().map(({ state }) => state)).toEqual(Array(4).fill("destroyed"));
  });

  test("one plugin serves several agents, each with its own config and state", async () => {
    const use = definePlugin({
      setup: () => ({ count: 0 }),
      execute: (_, ctx: any) => `${ctx.config.tag}${++ctx.self.count}`,
    });
    const app = await start({ agents: { a: { use, config: { tag: "a" } }, b: { use, config: { tag: "b" } } } });
    expect([await app.request("a"), await app.request("a"), await app.request("b")]).toEqual(["a1", "a2", "b1"]);
  });

  test("timers go with their plugin", async () => {
    let ticks = 0;
    const timers = () => process.getActiveResourcesInfo().filter((kind) => kind === "Timeout").length;
    const app = await start({
      plugins: { clock: { setup: (ctx: any) => ctx.every(1, () => ++ticks && fail("tick")()) } },
    });
    await until(() => ticks > 2);
    const before = timers();
    await app.remove("clock");
    expect(timers()).toBe(before - 1);
  });
});

describe("dependencies", () => {
  const traced = (order: string[], name: string, more: object = {}) => ({
    setup: () => new Promise(setImmediate).then(() => order.push(`+${name}`)),
    dispose: () => new Promise(setImmediate).then(() => order.push(`-${name}`)),
    execute: () => name,
    ...more,
  });

  test("start in dependency order, and stop in reverse", async () => {
    const order: string[] = [];
    const app = await start({
      plugins: {
        api: traced(order, "api", { dependencies: { cache: "*" } }),
        db: traced(order, "db", { version: "1.4.0" }),
        cache: traced(order, "cache", { dependencies: { db: "^1.2" } }),
      },
    });
    await app.request("api");
    await app.close();
    expect(order.join(" ")).toBe("+db +cache +api -api -cache -db");
  });

  test("a cycle is printed", async () => {
    const plugins = { a: { use: () => 1, dependencies: ["b"] }, b: { use: () => 1, dependencies: ["a"] } };
    await expect(createConclave({ plugins })).rejects.toThrow("a -> b -> a");
  });

  test("a plugin is held until a fitting dependency arrives, and again when it leaves", async () => {
    const order: string[] = [];
    const app = await start({ plugins: { api: traced(order, "api", { dependencies: { db: "^2" } }) } });
    await expect(app.request("api")).rejects.toMatchObject({
      code: "UNAVAILABLE",
      message: expect.stringContaining('"db", which is missing'),
    });
    await app.add("db", traced(order, "db", { version: "1.0.0" }));
    expect(status(app, "api")).toMatchObject({ state: "validated", reason: 'it needs "db" ^2, which is 1.0.0' });
    await app.configure("db", { use: traced(order, "db", { version: "2.1.0" }) });
    expect(await app.request("api")).toBe("api");
    await app.remove("db");
    expect(order.join(" ")).toBe("+db +api -api -db");
    await app.add("db", traced(order, "db", { version: "2.2.0" }));
    expect(await app.request("api")).toBe("api");
  });
});

describe("events", () => {
  test("subscribers run by priority, then in config order", async () => {
    const order: string[] = [];
    const listener = (name: string, priority?: number) => ({ use: { on: { ping: () => order.push(name) } }, priority });
    const main = async (_: unknown, ctx: any) => {
      ctx.emit("ping");
      order.push("emitted");
      await ctx.emitAndWait("ping");
      return order;
    };
    const app = await start({ plugins: { b: listener("b"), a: listener("a"), first: listener("first", 5), main } });
    expect(await app.request("main")).toEqual(["emitted", "first", "b", "a", "first", "b", "a"]);
  });

  test("a slow or throwing subscriber hurts nobody else", async () => {
    const heard = gate<unknown>();
    const app = await start({
      plugins: {
        slow: { on: { ping: () => new Promise(() => {}) } },
        angry: { on: { ping: fail("no") } },
        good: { on: { ping: heard.open } },
        main: (n: number, ctx: any) => ctx.emit("ping", { n }),
      },
    });
    expect([(await app.run(1)).ok, await heard]).toEqual([true, { n: 1 }]);
  });

  test("subscriptions go with their plugin, and follow it through a replacement", async () => {
    const heard: string[] = [];
    const listener = (tag: string) => ({ setup: (ctx: any) => ctx.on("ping", () => heard.push(tag)) });
    const app = await start({
      plugins: { ear: listener("old"), main: (_: unknown, ctx: any) => ctx.emitAndWait("ping") },
    });
    await app.run(1);
    await app.configure("ear", { use: listener("new") });
    await app.run(1);
    await app.disable("ear");
    await app.run(1);
    expect(heard).toEqual(["old", "new"]);
  });

  test("the core announces a message and its reply, and nobody else can", async () => {
    const heard: unknown[] = [];
    const on = {
      "message.received": (event: unknown) => heard.push(event),
      "reply.ready": (event: unknown) => heard.push(event),
    };
    const app = await start({
      plugins: { ear: { on }, main: (n: number) => n + 1, forger: (_: unknown, ctx: any) => ctx.emit("reply.ready") },
    });
    await app.run(1, { runId: "r" });
    await until(() => heard.length === 2);
    expect(heard).toMatchObject([
      { runId: "r", agent: "main", input: 1 },
      { runId: "r", ok: true, output: 2 },
    ]);
    await expect(app.request("forger")).rejects.toMatchObject({ code: "PERMISSION_DENIED" });
  });

  test("an event does not drive a plugin that its sender was not granted", async () => {
    const heard: string[] = [];
    const ear = (name: string) => ({ on: { ping: () => heard.push(name) } });
    const main = { use: (_: unknown, ctx: any) => ctx.emitAndWait("ping"), permissions: { call: ["granted"] } };
    await (await start({ plugins: { granted: ear("granted"), other: ear("other"), main } })).run(1);
    expect(heard).toEqual(["granted"]);
  });
});

describe("middleware", () => {
  const tag = (name: string) => async (text: string, ctx: any) => `${await ctx.next(`${text}>${name}`)}<${name}`;

  test("global middleware wraps per-plugin middleware, and each can rewrite both ways", async () => {
    const main = (text: string, ctx: any) => ctx.setDetails({ caller: ctx.caller }) ?? `[${text}]`;
    const app = await start({
      middleware: ["outer"],
      plugins: { outer: tag("o"), main: { use: main, middleware: [{ use: tag("i") }] } },
    });
    expect(await app.run("x")).toMatchObject({ output: "[x>o>i]<i<o", details: { caller: "" } });
    expect(status(app, "main").stats.calls).toBe(1);
  });

  test("a guardrail can refuse a call before it reaches the plugin", async () => {
    let calls = 0;
    const guard = (text: string, ctx: any) => (text === "bad" ? fail(`refused for ${ctx.target}`)() : ctx.next(text));
    const app = await start({ plugins: { guard, main: { use: () => ++calls, middleware: ["guard"] } } });
    expect([await app.run("bad"), await app.run("good")]).toMatchObject([
      { error: { message: "refused for main" } },
      { output: 1 },
    ]);
  });

  test("a wrapped call is cancelled through its middleware", async () => {
    const aborted = gate<any>();
    const app = await start({
      plugins: {
        main: {
          use: (_: unknown, ctx: any) => new Promise(() => ctx.onAbort(aborted.open)),
          middleware: [tag("m")],
          timeout: "200ms",
        },
      },
    });
    expect([await app.run("x"), await aborted]).toMatchObject([{ error: { code: "TIMEOUT" } }, { code: "TIMEOUT" }]);
  });
});

describe("services", () => {
  class Pool {
    private uses = 0;
    query(sql: string, limit = 10) {
      return { sql, limit, uses: ++this.uses };
    }
  }
  const database = { setup: (ctx: any) => ctx.provide("db", new Pool()) };
  const user = (method: string, ctx: any) => ctx.service("db")[method]("select", undefined);

  test("several plugins share one service by name, until its provider goes", async () => {
    const app = await start({ plugins: { database, a: user, b: user } });
    expect([await app.request("a", "query"), await app.request("b", "query")]).toEqual(
      [1, 2].map((uses) => ({ sql: "select", limit: 10, uses })),
    );
    await expect(app.request("a", "constructor")).rejects.toThrow('has no method "constructor"');
    await app.remove("database");
    await expect(app.request("a", "query")).rejects.toMatchObject({ code: "NOT_FOUND" });
  });

  test("a service's name cannot be taken from its provider, nor the store's", async () => {
    const app = await start({ plugins: { database } });
    await expect(app.add("thief", database)).rejects.toThrow('belongs to "database"');
    await expect(app.add("thief", { setup: (ctx: any) => ctx.provide("store", {}) })).rejects.toThrow(
      'belongs to "store"',
    );
  });

  test("a restricted plugin needs a grant for a service, the store too", async () => {
    const use = (name: string, ctx: any) => ctx.service(name).query("x");
    const app = await start({ plugins: { database, main: { use, permissions: { call: ["db"] } } } });
    expect(await app.request("main", "db")).toMatchObject({ sql: "x" });
    await expect(app.request("main", "store")).rejects.toMatchObject({ code: "PERMISSION_DENIED" });
  });

  test("a plugin with several tools is called as plugin.tool", async () => {
    const kit = definePlugin({
      tools: () => [{ name: "add.up", description: "Adds" }],
      execute: (input, ctx) => [ctx.tool, input],
    });
    const app = await start({ plugins: { kit } });
    expect(await app.request("kit.add.up", 1)).toEqual(["add.up", 1]);
    expect(await app.describe("kit.add.up")).toEqual({ name: "kit.add.up", description: "Adds" });
    await expect(app.describe("kit.add.ip")).rejects.toThrow('did you mean "kit.add.up"');
  });
});

test("a plugin that first reads its signal after the close finds it aborted", async () => {
  const kept: any[] = [];
  const app = await start({ plugins: { poller: { use: { setup: (ctx: any) => void kept.push(ctx) } } } });
  await app.close();
  expect(kept[0].signal.aborted).toBe(true);
});
