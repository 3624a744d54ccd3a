import { join } from "node:path";
import pg from "pg";
import { afterAll, expect, it, onTestFinished } from "vitest";
import { openNatsStore } from "#plugins/nats/store.js";
import { VectorIndex } from "#plugins/search/vector-index.js";
import { contentOf, unit } from "#plugins/stores/entry.js";
import { MIN_INDEXED } from "#plugins/stores/entry-index.js";
import { memoryStore } from "#plugins/stores/memory.js";
import { scan } from "#plugins/stores/search.js";
import { startNats } from "../nats/server.js";
import { project, until } from "../support.js";
import { open } from "./open.mjs";
import { startPostgres } from "./postgres-server.js";

/** The same numbers from 0 to 1 each time. */
function sequence(): () => number {
  let state = 7;
  return () => {
    state = (state * 48271) % 2147483647;
    return state / 2147483647;
  };
}

const [postgres, nats] = await Promise.all([startPostgres(), startNats()]);
afterAll(() => Promise.all([postgres.stop(), nats.stop()]));
let schemas = 0;

async function connections(kind: string, schema = `search_${++schemas}`) {
  if (kind === "memory") return Array(2).fill(memoryStore());
  const target = { use: kind, path: join(project(), "store.db"), url: postgres.url, schema };
  const settings = { ...nats.fresh(), maxOutage: 30_000 };
  const connect = () => (kind === "nats" ? openNatsStore(settings) : open(target));
  const stores = [await connect(), await connect()];
  onTestFinished(async () => void (await Promise.all(stores.map((store) => store.close()))));
  return stores;
}

it.each(["memory", "sqlite", "postgres", "nats"])(
  "an index of a large %s space ranks as a scan does, and sees every change",
  async (kind) => {
    const [reader, writer] = await connections(kind);
    const random = sequence();
    const word = () => `w${Math.floor(random() ** 3 * 300)}`;
    const entries = Array.from({ length: kind === "nats" ? 600 : MIN_INDEXED + 100 }, (_, i) => {
      const options = { text: Array.from({ length: 3 + (i % 9) }, word).join(" "), vector: [random(), random(), 0.5] };
      return { space: ["ana", `day ${i % 3}`], key: `k${i}`, revision: i, options, ...contentOf(i, options) };
    });
    const revisions = await Promise.all(
      entries.map(({ space, key, options }, i) => writer.put(space, key, i, options)),
    );
    for (const [i, entry] of entries.entries()) entry.revision = revisions[i];
    await writer.put(["bo"], "other", 0, { text: "w1 w40 zebra", vector: [1, 0, 0] });
    const keys = async (query: object) =>
      (await reader.search(["ana"], { limit: 10, ...query })).map(({ key }: any) => key);

    const byWords = { text: "w1 w40 w200", limit: 20 };
    expect(await reader.search(["ana"], byWords)).toEqual(await scan(entries, byWords));
    const byMeaning = { vector: [1, 0, 0], limit: 10 };
    expect(await keys(byMeaning)).toEqual((await scan(entries, byMeaning)).map(({ key }) => key));

    await writer.put(["ana", "new"], "late", 1, { text: "zebra" });
    expect(await keys({ text: "zebra" })).toEqual(["late"]);
    await writer.put(["ana", "new"], "late", 2, { text: "yak" });
    expect(await keys({ text: "zebra" })).toEqual([]);
    await writer.delete(["ana", "new"], "late");
    expect(await keys({ text: "yak" })).toEqual([]);

    await writer.clear(["ana", "day 0"]);
    await writer.clear(["ana", "day 1"]);
    const left = await reader.search(["ana"], { text: "w0", limit: 40 });
    expect(left.map(({ space }: any) => space[1])).toEqual(Array(40).fill("day 2"));
  },
);

it.skipIf(postgres.kind === "PGlite")("an index sees a PostgreSQL commit that a later one overtook", async () => {
  const [store] = await connections("postgres", "overtaken");
  await Promise.all(Array.from({ length: MIN_INDEXED }, (_, i) => store.put(["ana"], `k${i}`, i, { text: "filler" })));
  const slow = new pg.Client(postgres.url);
  await slow.connect();
  onTestFinished(() => slow.end());
  await slow.query("BEGIN");
  const write = { op: "put", path: '"ana",', key: '"first"', value: "1", terms: ["yak"] };
  await slow.query("SELECT overtaken.apply($1)", [JSON.stringify([write])]);
  await store.put(["ana"], "second", 2, { text: "yak" });
  const searching = store.search(["ana"], { text: "yak", limit: 5 });
  await until(async () => (await slow.query("SELECT FROM pg_locks WHERE NOT granted")).rowCount);
  await slow.query("COMMIT");
  expect(await searching).toMatchObject([{ key: "second" }, { key: "first" }]);
});

it("finds the nearest vector among more than it compares exactly, also when all point much the same way", () => {
  const random = sequence();
  const near = (centre: number[], spread: number) => unit(centre.map((x) => x + (random() - 0.5) * spread)) as number[];
  const vectors = Array.from({ length: 12_000 }, () => near(Array(384).fill(1), 1));
  const index = new VectorIndex();
  for (const [id, vector] of vectors.entries()) index.add(id, vector);
  for (const id of [0, 5000, 11_999]) expect(index.search(near(vectors[id]!, 0.1), 1)[0]?.id).toBe(id);
  index.remove(5000);
  expect(index.search(vectors[5000]!, 1)[0]?.id).not.toBe(5000);
});
