import { expect, test } from "vitest";
import { start, startProject, until, writeFiles } from "../support.js";
import { behind, scripted, streamed } from "./support.js";

/** Answers 1, 2, 3 and so on, so that an old number is a cache hit. */
function counter() {
  let calls = 0;
  return () => ++calls;
}

async function outputs(app, runs: [input: unknown, options?: object][]) {
  const seen: unknown[] = [];
  for (const [input, options] of runs) seen.push((await app.run(input, options)).output);
  return seen;
}

test("a hit gives the same output, details and chunks, and uses no tokens", async () => {
  const target = scripted(async (_, ctx) => {
    ctx.setDetails({ label: "billing" });
    ctx.addUsage({ inputTokens: 5 });
    await ctx.write("Hi");
    return { text: "Hi" };
  });
  const app = await behind("cache", {}, target);
  await streamed(app.stream("q"));
  expect(await streamed(app.stream("q"))).toMatchObject({
    text: "Hi",
    output: { text: "Hi" },
    details: { label: "billing", cached: true },
    usage: { inputTokens: 0 },
  });
  expect(target.calls).toBe(1);
});

test.each([
  [undefined, [1, 1, 2, 3, 4, 5]],
  ["user", [1, 1, 1, 2, 3, 4]],
  ["everyone", [1, 1, 1, 1, 1, 2]],
])("with scope %s, answers are shared as %j", async (scope, expected) => {
  const app = await behind("cache", { scope }, counter());
  const ann = { user: "ann", conversation: "c1" };
  const history = [{ role: "user", content: "earlier" }];
  const callers = [ann, ann, { ...ann, conversation: "c2" }, { ...ann, user: "bo" }, {}, { ...ann, history }];
  expect(
    await outputs(
      app,
      callers.map((caller) => ["q", caller]),
    ),
  ).toEqual(expected);
});

test("with scope user, conversations that name no user share nothing", async () => {
  const app = await behind("cache", { scope: "user" }, counter());
  const runs = ["c1", "c2", "c1"].map((conversation): [string, object] => ["my name?", { conversation }]);
  expect(await outputs(app, runs)).toEqual([1, 2, 1]);
});

test("targets do not share answers", async () => {
  const app = await start({ middleware: ["cache"], agents: { a: () => "a", b: () => "b" } });
  expect(
    await outputs(app, [
      ["q", { agent: "a" }],
      ["q", { agent: "b" }],
    ]),
  ).toEqual(["a", "b"]);
});

test.each([{ maxEntries: 2 }, { maxSize: 80 }])("with %j, the least recently used answer goes", async (config) => {
  const app = await behind("cache", config, counter());
  expect(await outputs(app, [["a"], ["b"], ["a"], ["c"], ["a"], ["b"]])).toEqual([1, 2, 1, 3, 1, 4]);
});

test("an answer expires", async () => {
  const app = await behind("cache", { ttl: "20ms" }, counter());
  await app.run("q");
  expect(await until(async () => (await app.run("q")).output === 2)).toBe(true);
});

test("identical calls at one time share one answer, but not a failure", async () => {
  const slowly = (step) => () => new Promise(setImmediate).then(step);
  const target = scripted(
    slowly(() => Promise.reject(new Error("no"))),
    slowly(() => "ok"),
  );
  const app = await behind("cache", {}, target);
  const run = (input) => Promise.all([app.run(input), app.run(input)]);
  expect((await run("a")).map(({ ok }) => ok)).toEqual([false, true]);
  expect((await run("b")).map(({ output }) => output)).toEqual(["ok", "ok"]);
  expect(target.calls).toBe(3);
});

test("a plugin that calls itself for ever meets the hop limit instead of waiting for itself", async () => {
  const app = await behind("cache", {}, (input, ctx) => ctx.request("main", input));
  expect(await app.run("q")).toMatchObject({ error: { code: "HOP_LIMIT" } });
});

test("forgetting a user forgets their answers", async () => {
  const app = await behind("cache", {}, counter());
  await app.run("q", { user: "ann" });
  await app.forget({ user: "ann" });
  expect(await app.run("q", { user: "ann" })).toMatchObject({ output: 2 });
});

test("a reloaded plugin is not answered for by its old self", async () => {
  const app = await startProject({
    "conclave.yaml": "agents: { main: { use: ./main.mjs, isolation: inline, middleware: [cache] } }",
    "main.mjs": "export default () => 'old'",
  });
  await app.run("q");
  writeFiles(app.dir, { "main.mjs": "export default () => 'new'" });
  await app.reload();
  expect(await app.run("q")).toMatchObject({ output: "new" });
});
