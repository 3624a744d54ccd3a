import { expect, test, vi } from "vitest";
import { memoryStore } from "#plugins/stores/memory.js";
import { project, start, until } from "../support.js";

const agents = { main: () => 1, rare: () => 1 };

/** Writes records as any version does, with no word to the index. Every 400th has failed, and every 500th is rare's. */
async function seed(store: any, count: number, at = Date.now()) {
  const records = Array.from({ length: count }, (_, n) => ({
    ...{ format: 1, id: `r${n}`, input: n, attempts: 1, crashes: 0, startedAt: at, endedAt: at },
    status: n % 400 ? "done" : "failed",
    agent: n % 500 ? "main" : "rare",
  }));
  await Promise.all(records.map((record) => store.put(["runs"], record.id, record)));
  return records.reverse();
}

async function allIds(app: any, options: object): Promise<string[]> {
  const ids: string[] = [];
  for (let page: any = {}; ids.length === 0 || page.next; ) {
    page = await app.runs.list({ limit: 300, ...options, after: page.next });
    if (!page.runs.length) break;
    ids.push(...page.runs.map(({ id }: any) => id));
  }
  return ids;
}

test.each(["memory", "file", "sqlite"])("the %s store finds runs by status and agent, reading few", async (use) => {
  const app = await start({ store: use, agents }, { dir: project() });
  const store = await app.store();
  const records = await seed(store, 3000);
  const filters = [{ status: "failed" }, { status: "done" }, { status: "queued" }, {}];
  for (const filter of filters as { status?: string }[]) {
    for (const names of [undefined, [], ["rare"], ["main", "rare", "main"]]) {
      const expected = records.filter(
        ({ status, agent }) => status === (filter.status ?? status) && (names?.includes(agent) ?? true),
      );
      expect(await allIds(app, { ...filter, agents: names })).toEqual(expected.map(({ id }) => id));
    }
  }
  const list = vi.spyOn(store, "list");
  expect(await allIds(app, { status: "done", agents: ["rare"] })).toEqual(["r2500", "r1500", "r1000", "r500"]);
  expect((await Promise.all(list.mock.results.map(({ value }) => value))).flat().length).toBeLessThan(100);
});

test("an indexed run that changes or is deleted is listed as it now is, by every process", async () => {
  const dir = project();
  const [app, other] = await Promise.all([1, 2].map(() => start({ store: "sqlite", agents }, { dir })));
  await seed(await app!.store(), 2000);
  await Promise.all([app, other].map((each) => allIds(each, { status: "failed" })));
  await other!.runs.resume("r400", { force: true });
  await other!.runs.delete("r800");
  for (const each of [app!, other!]) {
    expect(await allIds(each, { status: "failed" })).toEqual(["r1600", "r1200", "r0"]);
    expect((await each.runs.list({ status: "done", limit: 2 })).runs).toMatchObject([{ id: "r400" }, { id: "r1999" }]);
  }
});

test("retention deletes the index of the runs that it deletes", async () => {
  const app = await start({ store: "sqlite", agents }, { dir: project() });
  const store = await app.store();
  await seed(store, 2000, 0);
  const put = vi.spyOn(store, "put");
  await allIds(app, { status: "failed" });
  const segments = put.mock.calls.filter(([, key]) => key !== "head");
  expect(segments.length).toBeGreaterThan(0);
  await app.run(1);
  await until(async () => (await Promise.all(segments.map(([at, key]) => store.get(at, key)))).every((one) => !one));
});

test("a store with only the seven required methods lists runs too", async () => {
  const { isOrdered, ...plain } = memoryStore();
  const app = await start({ store: { use: { setup: (ctx: any) => ctx.provide("store", plain) } }, agents });
  await seed(plain, 1500);
  expect(await allIds(app, { status: "failed" })).toEqual(["r1200", "r800", "r400", "r0"]);
});

test("runs are found by route, time and words, alone or together, and counted by day", async () => {
  const app = await start({ store: "sqlite", retention: "9999d", agents }, { dir: project() });
  const store = await app.store();
  const day = Date.UTC(2026, 2, 1);
  const records = Array.from({ length: 1800 }, (_, n) => {
    const details = { agent: `desk${n % 3}`, by: n % 100 ? "classifier" : "fallback", label: `label${n % 70}` };
    const startedAt = day + n * 86_400;
    return {
      ...{ format: 1, id: `r${n}`, agent: "main", status: n % 400 ? "done" : "failed", attempts: 1, crashes: 0 },
      ...{
        startedAt,
        endedAt: startedAt + 100,
        input: { text: `Where is\nORDER A-${n}? ${n % 900 ? "" : "我的退款"}` },
      },
      result: { ok: true, output: 1, details, usage: { inputTokens: 2, outputTokens: 1, cost: 0.5 } },
    };
  });
  await Promise.all(records.map((record) => store.put(["runs"], record.id, record)));
  const cases: [object, (n: number) => boolean][] = [
    [{ words: "order a-77" }, (n) => n === 77],
    [{ words: "退款" }, (n) => n % 900 === 0],
    [{ words: "absent" }, () => false],
    [{ label: "label7", answeredBy: "desk1" }, (n) => n % 210 === 7],
    [{ decidedBy: "fallback", status: "done", words: "where" }, (n) => n % 100 === 0 && n % 400 > 0],
    [{ since: day + 500 * 86_400, until: day + 530 * 86_400 }, (n) => n >= 500 && n < 530],
  ];
  for (const [filter, passes] of cases) {
    const expected = records.filter((_, n) => passes(n)).reverse();
    expect(await allIds(app, filter)).toEqual(expected.map(({ id }) => id));
  }

  // A failed run that later succeeds counts once.
  await store.put(["runs"], "r400", { ...records[400]!, status: "done" });
  expect(await app.runs.totals()).toMatchObject([
    { day: "2026-03-01", runs: 1000, failures: 2, fallbacks: 10, routes: { desk0: 334 }, inputTokens: 2000, cost: 500 },
    { day: "2026-03-02", runs: 800, failures: 2, latency: { p50: 106 } },
  ]);
  expect(await app.runs.totals({ since: day + 1001 * 86_400 })).toMatchObject([{ runs: 800 }]);
});

test("runs that were indexed while they ran are looked for only once after they end", async () => {
  const app = await start({ store: "memory", agents });
  const store = await app.store();
  const records = await seed(store, 2000);
  const write = (status: string, some: typeof records) =>
    Promise.all(some.map((record) => store.put(["runs"], record.id, { ...record, status })));
  await write("queued", records);
  await app.runs.totals();
  await write("done", records.slice(1));
  await app.runs.totals();
  const list = vi.spyOn(store, "list");
  expect(await allIds(app, { status: "queued" })).toEqual(["r1999"]);
  expect(list.mock.calls.length).toBeLessThan(700);
});
