import fc from "fast-check";
import { expect, test, vi } from "vitest";
import { gate } from "../support.js";
import { echo, failing, pipeline } from "./support.js";

test("each stage gets the output of the one before, and an agent may be listed again", async () => {
  const app = await pipeline(["inc", "double", "inc"], { inc: (n) => n + 1, double: (n) => n * 2 });
  expect(await app.run(3)).toMatchObject({ ok: true, output: 9, details: {} });
});

test("branches run at the same time, and their join gets both outputs", async () => {
  const [left, right] = [gate(), gate()];
  const meet = (mine, theirs, name) => (input) => {
    mine.open();
    return theirs.then(() => `${name} ${input}`);
  };
  const app = await pipeline(
    ["upper", { agent: "a", needs: "upper" }, { agent: "b", needs: ["upper"] }, { agent: "echo", needs: ["a", "b"] }],
    { upper: (text) => text.toUpperCase(), a: meet(left, right, "a"), b: meet(right, left, "b"), echo },
  );
  expect(await app.run("x")).toMatchObject({ output: { a: "a X", b: "b X" } });
});

test("a failure names its stage, cancels the other branches and starts nothing more", async () => {
  const cancelled = gate<string>();
  const after = vi.fn();
  const app = await pipeline(["slow", { id: "check", agent: "bad", needs: [] }, { agent: "after", needs: "slow" }], {
    slow: (_, ctx) => new Promise((resolve) => ctx.onAbort(({ code }) => resolve(cancelled.open(code)))),
    bad: failing("RATE_LIMITED"),
    after: () => after(),
  });
  expect(await app.run(1)).toMatchObject({ error: { code: "RATE_LIMITED", message: 'stage "check": it broke' } });
  expect(await cancelled).toBe("CANCELLED");
  await app.close();
  expect(after).not.toHaveBeenCalled();
});

test("only the last stage streams to the caller", async () => {
  const say = (word) => (_, ctx) => ctx.write(word).then(() => word);
  const app = await pipeline(["draft", "final"], { draft: say("draft"), final: say("final") });
  const chunks: unknown[] = [];
  for await (const chunk of app.stream("go")) chunks.push(chunk);
  expect(chunks).toEqual([{ type: "text", text: "final" }]);
});

test("the stages that get the caller's input get its history", async () => {
  const count = (input, ctx) => [...input, ctx.history?.length ?? 0];
  const app = await pipeline(["count", "count"], { count });
  expect(await app.run([], { history: [{ role: "user", content: "hi" }] })).toMatchObject({ output: [1, 0] });
});

test.each([
  ["run", {}, 20_000],
  ["are skipped", { when: false }, 0],
])("20,000 stages that %s do not overflow the stack", async (_, settings, output) => {
  const stages = Array.from({ length: 20_000 }, () => ({ agent: "inc", ...settings }));
  const app = await pipeline(stages, { inc: (n) => n + 1 });
  expect(await app.run(0)).toMatchObject({ ok: true, output });
});

const node = fc.record({
  needs: fc.array(fc.nat(), { maxLength: 3 }),
  fate: fc.constantFrom("run", "run", "run", "off", "skip", "fallback"),
  place: fc.nat(),
});

test("in any graph, finishing in any order, a stage runs once, after its needs, with their outputs", async () => {
  const graphs = fc.array(node, { minLength: 1, maxLength: 14, size: "max" });
  const property = fc.asyncProperty(graphs, fc.scheduler(), async (nodes, scheduler) => {
    const graph = nodes.map((each, i) => ({
      ...each,
      id: `s${i}`,
      needs: i ? [...new Set(each.needs.map((n) => `s${n % i}`))] : [],
    }));
    const digest = (id, input) => `${id}(${JSON.stringify(input).replace(/["\\]/g, "")})`;

    // What must happen, worked out one stage at a time.
    const outputs = {};
    const handedOn = {};
    const expected: string[] = [];
    for (const { id, needs, fate } of graph) {
      const joined = Object.fromEntries(needs.map((need) => [need, outputs[need]]));
      const input = needs.length > 1 ? joined : needs.length ? handedOn[needs[0]] : "in";
      if (fate !== "off") expected.push(digest(id, input));
      outputs[id] = { run: digest(id, input), fallback: digest("spare", input) }[fate] ?? null;
      handedOn[id] = outputs[id] ?? input;
    }

    const calls: string[] = [];
    const agent = (fate) => async (input, ctx) => {
      calls.push(digest(ctx.name, input));
      await scheduler.schedule(Promise.resolve());
      if (fate !== "run") throw new Error("no");
      return digest(ctx.name, input);
    };
    const listed = graph.toSorted((a, b) => a.place - b.place);
    const app = await pipeline(
      listed.map(({ id, needs, fate }) => ({
        agent: id,
        needs,
        ...{ off: { when: false }, skip: { onError: "skip" }, fallback: { onError: { fallback: "spare" } } }[fate],
      })),
      {
        ...Object.fromEntries(graph.map(({ id, fate }) => [id, agent(fate)])),
        spare: (input) => digest("spare", input),
      },
    );
    const result = await scheduler.waitFor(app.run("in"));
    await app.close();
    expect(result).toMatchObject({ ok: true, output: handedOn[listed.at(-1)!.id] });
    expect(calls.sort()).toEqual(expected.sort());
  });
  await fc.assert(property, { seed: 5, numRuns: 150 });
});
