import { readFileSync } from "node:fs";
import pg from "pg";
import { afterAll, beforeAll, describe, expect, it, onTestFinished } from "vitest";
import { start, until } from "../support.js";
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

async function opened(target: object) {
  const store = await open(target);
  onTestFinished(() => store.close());
  return store;
}

// PGlite has one session, so nothing in it runs side by side.
describe.skipIf(server.kind === "PGlite")("the postgres store, with several sessions (needs a real server)", () => {
  const strict = `${server.url}?options=${encodeURIComponent("-c default_transaction_isolation=repeatable\\ read")}`;
  processConformance("postgres (repeatable read by default)", () => fresh(strict));

  it("commits beside an unfinished commit, and lists no revision before that one's", async () => {
    const target = fresh();
    const store = await opened(target);
    const slow = new pg.Client(server.url);
    await slow.connect();
    onTestFinished(() => slow.end());
    await slow.query("BEGIN");
    const write = { op: "put", path: '"a",', key: '"first"', value: "1" };
    await slow.query(`SELECT ${target.schema}.apply($1)`, [JSON.stringify([write])]);
    await store.put(["a"], "second", 2);
    const listing = store.list(["a"]);
    await until(async () => (await slow.query("SELECT FROM pg_locks WHERE NOT granted")).rowCount);
    await slow.query("COMMIT");
    expect(await listing).toMatchObject([{ key: "first" }, { key: "second" }]);
  });

  it("goes on when its session loses the prepared statements, as behind a pooler", async () => {
    const { schema, ...target } = fresh();
    const store = await opened({ ...target, schema, connections: 1 });
    await query(
      server.url,
      `CREATE FUNCTION ${schema}.lose() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN DEALLOCATE ALL; RETURN NULL; END $$;
       CREATE TRIGGER lose AFTER INSERT ON ${schema}.records EXECUTE FUNCTION ${schema}.lose()`,
    );
    for (const key of ["a", "b", "c"]) expect(await store.put([], key, 1, { ifRevision: 0 })).not.toBeNull();
    expect(await store.list([])).toHaveLength(3);
  });

  it("does not deadlock when commits write the same records in opposite orders", async () => {
    const target = fresh();
    const keys = Array.from({ length: 200 }, (_, n) => `k${n}`);
    const writeOften = async (order: string[]) => {
      const store = await opened(target);
      for (let n = 0; n < 10; n++) await Promise.all(order.map((key) => store.put([key.slice(-1)], key, n)));
      return store.list(["0"]);
    };
    for (const listed of await Promise.all([keys, keys.toReversed()].map(writeOften))) expect(listed).toHaveLength(20);
  });
});

describe("the postgres store", () => {
  it("takes over the first release's schema, whose processes go on writing", async () => {
    await query(server.url, readFileSync(new URL("postgres-earlier.sql", import.meta.url), "utf8"));
    const apply = async (write: object) =>
      Number((await query(server.url, `SELECT earlier.apply('${JSON.stringify([write])}')`))[0].apply);
    const put = { op: "put", path: '"a",', key: '"k"', value: "1" };
    const first = await apply(put);
    const store = await opened({ ...fresh(), schema: "earlier" });
    const second = await store.put(["a"], "k", 2, { ifRevision: first });
    const third = await apply({ ...put, expected: second });
    expect([first < second, second < third]).toEqual([true, true]);
    expect(await store.list(["a"])).toEqual([{ key: "k", value: 1, revision: third }]);
    await apply({ op: "clear", path: '"a",', before: '"a",#' });
    expect(await store.list(["a"])).toEqual([]);
  });

  it("lists several spaces at once, some of them empty", async () => {
    const store = await opened(fresh());
    const spaces = Array.from({ length: 250 }, (_, n) => [`s${n}`]);
    await Promise.all(spaces.map((space, n) => store.put(n % 3 ? [...space, "below"] : space, "k", n)));
    const pages = await Promise.all(spaces.map((space) => store.list(space, { newestFirst: true })));
    expect(pages.map((page) => page.map(({ value }) => value))).toEqual(spaces.map((_, n) => (n % 3 ? [] : [n])));
  });

  it("clears a space that takes several pieces, and keeps what is put meanwhile", async () => {
    const store = await opened(fresh());
    await Promise.all(Array.from({ length: 2500 }, (_, n) => store.put(["u"], `k${n}`, n)));
    await Promise.all([store.clear(["u"]), store.put(["u"], "later", 1)]);
    expect(await store.list(["u"])).toMatchObject([{ key: "later" }]);
  });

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
    const store = await opened(fresh());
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
