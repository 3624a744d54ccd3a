import { afterAll, beforeAll, describe, expect, it, onTestFinished } from "vitest";
import { start } from "../support.js";
import { storeConformance } from "./conformance.js";
import { open } from "./open.mjs";
import { query, startPglite, startPostgres } from "./postgres-server.js";
import { processConformance } from "./processes.js";

const server = await startPostgres();
afterAll(() => server.stop());

let schemas = 0;
const fresh = (url = server.url) => ({ use: "postgres", url, schema: `store_${++schemas}` });

const shared = fresh();
storeConformance(`postgres (${server.kind})`, "shared", () => open(shared));
processConformance(`postgres (${server.kind})`, fresh);

describe("the postgres store", () => {
  it("shares long-term memory, with vectors, between two apps", async () => {
    const { use, ...config } = fresh();
    const plugins = {
      recall: { use: "recall", config: { model: "embedder", limit: 1 } },
      embedder: {
        use: ({ embed }: any) => ({ vectors: embed.map((text: string) => [Number(/cat|pet/.test(text)), 1]) }),
      },
    };
    const [one, two] = await Promise.all([1, 2].map(() => start({ store: { use, config }, plugins })));
    const ana = { agent: "recall", user: "ana" };
    for (const text of ["I have a cat", "I like tea"]) await one!.run({ op: "remember", text }, ana);
    expect(await two!.run({ op: "search", text: "any pets?" }, ana)).toMatchObject({
      output: { memories: [{ text: "I have a cat" }] },
    });
  });

  it("refuses a newer format", async () => {
    const target = fresh();
    await (await open(target)).close();
    await query(server.url, `UPDATE ${target.schema}.store SET format = 2`);
    await expect(open(target)).rejects.toThrow(/store format 2.*upgrade Conclave/);
  });

  it("fails a bad write alone, not those committed with it", async () => {
    const store = await open(fresh());
    onTestFinished(() => store.close());
    const outcomes = await Promise.allSettled([
      store.put([], "bad", 1, { ifRevision: 0.5 }),
      store.put([], "tiny", 1, { vector: [1, 1e-60] }),
    ]);
    expect(outcomes).toMatchObject([{ reason: { code: "INVALID_INPUT" } }, { value: 1 }]);
  });
});

describe("the postgres store on a server without pgvector", () => {
  let plain: Awaited<ReturnType<typeof startPglite>>;
  let store: any;
  beforeAll(async () => {
    plain = await startPglite({ pgvector: false });
    store = await open(fresh(plain.url));
    await store.put(["a"], "k", "tea", { text: "green tea", vector: [1, 0] });
    return async () => {
      await store.close();
      await plain.stop();
    };
  });

  it("searches by text, and says what a search by vector needs", async () => {
    await expect(store.search([], { vector: [1, 0], limit: 1 })).rejects.toThrow("needs pgvector");
    expect(await store.search([], { text: "tea", limit: 1 })).toMatchObject([{ value: "tea" }]);
  });

  it("connects again after losing its connections", async () => {
    plain.hangUp();
    await expect.poll(() => store.get(["a"], "k"), { timeout: 20_000 }).toMatchObject({ value: "tea" });
  });
});
