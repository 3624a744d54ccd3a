import fc from "fast-check";
import { afterAll, beforeAll, describe, expect, it } from "vitest";
import type { Reach, Space, Store } from "../../protocol/plugin/store.js";

export type OpenStore = Store & { close?(): Promise<void> };

/** Does not compress, so it overflows an index entry or a file name as a real long text would. */
const LONG = Array.from({ length: 6000 }, (_, i) => String.fromCodePoint(0x4e00 + ((i * i * 31 + i) % 20_000))).join(
  "",
);

const AWKWARD = [
  ...["", " ", "a", "A", "ab", "a/b", "a.b", "a,b", 'a","b', ".", "..", "../..", "/", "\\", "%", "a%", "_", "*", ">"],
  ...["'", '"', "#", "~", "\n", "\0", "a\0b", "a\0c", "\ud800", "\udc00", "\ufffd", "\uffff", "\\u0000", "\u2028"],
  ...["\u00e9", "e\u0301", "你好", "😀", "__proto__", "constructor", "1", "01", `${LONG}a`, `${LONG}b`],
];

/**
 * What every store must do. `open` gives a new connection to the same data each time; a store whose reach is
 * "process" gives the same object. The suite clears all of that data.
 */
export function storeConformance(name: string, reach: Reach, open: () => OpenStore | Promise<OpenStore>): void {
  describe(`the ${name} store`, () => {
    let store: OpenStore;
    let other: OpenStore;
    let spaces = 0;
    const fresh = (): Space => [`space ${++spaces}`];
    const keys = (records: { key: string }[]) => records.map(({ key }) => key);
    const find = async (space: Space, text: string) => keys(await store.search(space, { text, limit: 10 }));
    async function putTexts(texts: Record<string, string>): Promise<Space> {
      const space = fresh();
      for (const [key, text] of Object.entries(texts)) await store.put(space, key, text, { text });
      return space;
    }

    beforeAll(async () => {
      [store, other] = await Promise.all([open(), open()]);
    });
    afterAll(async () => {
      await store?.close?.();
      await other?.close?.();
    });

    it("says how far it reaches", async () => {
      expect(await store.reach()).toBe(reach);
    });

    it("gives back each kind of JSON value, to every connection", async () => {
      const space = fresh();
      const odd = JSON.parse('{"z":1,"a":[{}],"__proto__":{"x":1}}');
      for (const value of [null, false, 0, 1e300, 0.1, "", [], odd, "x".repeat(2_000_000)]) {
        const revision = await store.put(space, "k", value);
        const record = await other.get(space, "k");
        expect(record).toMatchObject({ key: "k", revision });
        expect(JSON.stringify(record?.value) === JSON.stringify(value)).toBe(true);
      }
      expect(await store.get(space, "missing")).toBeNull();
      expect(await store.list(fresh())).toEqual([]);
    });

    it("takes any text as a key or value", async () => {
      const space = fresh();
      for (const text of AWKWARD) await store.put(space, text, { [text]: text }, { text });
      expect(await other.list(space)).toMatchObject(AWKWARD.map((text) => ({ key: text, value: { [text]: text } })));
      for (const text of AWKWARD) expect((await other.get(space, text))?.key).toBe(text);
    });

    it("keeps apart spaces whose segments are any text", async () => {
      const root = fresh();
      for (const text of AWKWARD) await store.put([...root, text, text], "k", text, { text: "needle" });
      for (const text of AWKWARD) {
        const found = await other.search([...root, text], { text: "needle", limit: 5 });
        expect(found).toMatchObject([{ space: [...root, text, text], value: text }]);
        await store.clear([...root, text]);
        expect(await other.list([...root, text, text])).toEqual([]);
      }
    });

    it("shares no object with its callers", async () => {
      const space = fresh();
      const given = { space: [...space], value: { list: [1] }, vector: [1, 0] };
      const writing = store.put(given.space, "k", given.value, { text: "word", vector: given.vector });
      given.space.push("moved");
      given.value.list.push(2);
      given.vector.reverse();
      await writing;
      const [found] = await store.search(space, { text: "word", limit: 1 });
      found!.space.push("moved");
      for (const record of [found, await store.get(space, "k"), ...(await store.list(space))]) {
        (record!.value as { list: number[] }).list.push(3);
      }
      expect(await store.search(space, { vector: [1, 0], limit: 1 })).toEqual([
        { space, key: "k", value: { list: [1] }, score: expect.closeTo(1) },
      ]);
    });

    it("lists one space by last write, in pages, in both directions", async () => {
      const space = fresh();
      for (const key of "abcdeb") await store.put(space, key, key);
      await store.put([...space, "below"], "x", 1);
      await store.delete(space, "d");
      const all = await other.list(space);
      expect(keys(all)).toEqual([..."aceb"]);
      expect(keys(await store.list(space, { limit: 2, after: all[0]!.revision }))).toEqual([..."ce"]);
      expect(keys(await store.list(space, { limit: 3, newestFirst: true }))).toEqual([..."bec"]);
      expect(keys(await store.list(space, { after: all[2]!.revision, newestFirst: true }))).toEqual([..."ca"]);
      expect(await store.list(space, { after: all[3]!.revision })).toEqual([]);
      expect(await store.list(space, { limit: 0 })).toEqual([]);
    });

    it("writes and deletes only when ifRevision holds", async () => {
      const space = fresh();
      expect(await store.put(space, "k", 0, { ifRevision: 1 })).toBeNull();
      const first = (await store.put(space, "k", 1, { ifRevision: 0 }))!;
      expect(await other.put(space, "k", 2, { ifRevision: 0 })).toBeNull();
      const second = (await other.put(space, "k", 3, { ifRevision: first }))!;
      expect(await store.put(space, "k", 4, { ifRevision: first })).toBeNull();
      await store.delete(space, "k", { ifRevision: first });
      expect(await store.get(space, "k")).toEqual({ key: "k", value: 3, revision: second });
      await store.delete(space, "k", { ifRevision: second });
      expect(await other.put(space, "k", 5, { ifRevision: second })).toBeNull();
      expect(await other.put(space, "k", 6, { ifRevision: 0 })).toBeGreaterThan(second);
    });

    it("lets exactly one of many racing writers win", async () => {
      const space = fresh();
      const racers = Array.from({ length: 20 }, (_, i) =>
        (i % 2 ? store : other).put(space, "k", i, { ifRevision: 0 }),
      );
      const outcomes = await Promise.all(racers);
      expect(outcomes.filter((revision) => revision !== null)).toHaveLength(1);
      expect((await store.get(space, "k"))?.value).toBe(outcomes.findIndex((revision) => revision !== null));
    });

    it("tells each of many new records, written at once, whether it was stored", async () => {
      const space = fresh();
      await store.put(space, "m", "earlier");
      const keys = ["z", "m", "a", "z", "b"];
      const revisions = await Promise.all(keys.map((key, n) => store.put(space, key, n, { ifRevision: 0 })));
      const stored = await Promise.all(keys.map((key) => store.get(space, key)));
      expect(revisions).toEqual(stored.map((record, n) => (record?.value === n ? record.revision : null)));
      expect(revisions.filter((revision) => revision !== null)).toHaveLength(3);
    });

    it("gives concurrent writes distinct revisions", async () => {
      const space = fresh();
      const puts = Array.from({ length: 300 }, (_, i) => (i % 3 ? store : other).put(space, `k${i}`, i));
      const revisions = await Promise.all(puts);
      expect(new Set(revisions).size).toBe(300);
      expect((await store.list(space)).map(({ revision }) => revision)).toEqual(revisions.sort((a, b) => a! - b!));
    });

    it("never reuses a revision, after a delete, a clear or a reopening", async () => {
      const space = fresh();
      let last = (await store.put(space, "k", 1))!;
      for (const remove of [() => store.delete(space, "k"), () => store.clear(space), () => store.clear([])]) {
        await remove();
        await store.close?.();
        store = await open();
        expect(await store.get(space, "k")).toBeNull();
        const next = (await store.put(space, "k", 1))!;
        expect(next).toBeGreaterThan(last);
        last = next;
      }
    });

    it("never reuses a revision after conditional deletes among other writes", async () => {
      const space = fresh();
      const older = (await store.put(space, "older", 1))!;
      const [newer] = await Promise.all([
        store.put(space, "newer", 1),
        store.delete(space, "older", { ifRevision: older }),
      ]);
      await store.delete(space, "newer", { ifRevision: newer! });
      expect(await store.list(space)).toEqual([]);
      expect(await store.put(space, "newer", 1)).toBeGreaterThan(newer!);
    });

    it("agrees with a plain list of records on any sequence of writes", async () => {
      const anySpace = fc.array(fc.constantFrom("", "a", "ab"), { maxLength: 2 });
      const step = fc.tuple(
        fc.constantFrom("put", "put", "put", "delete", "clear"),
        anySpace,
        fc.constantFrom("", "a"),
      );
      const property = fc.asyncProperty(fc.array(step, { minLength: 10, maxLength: 25 }), async (steps) => {
        const root = fresh();
        let model: { space: Space; key: string; value: number }[] = [];
        for (const [value, [op, space, key]] of steps.entries()) {
          const target = [...root, ...space];
          const by = value % 2 ? store : other;
          await (op === "put"
            ? by.put(target, key, value)
            : op === "delete"
              ? by.delete(target, key)
              : by.clear(target));
          model = model.filter((record) => {
            const below = space.every((segment, depth) => record.space[depth] === segment);
            return !(below && (op === "clear" || (record.space.length === space.length && record.key === key)));
          });
          if (op === "put") model.push({ space, key, value });
        }
        for (const [, space] of steps) {
          const expected = model.filter((record) => JSON.stringify(record.space) === JSON.stringify(space));
          expect(await store.list([...root, ...space])).toMatchObject(
            expected.map(({ key, value }) => ({ key, value })),
          );
        }
      });
      await fc.assert(property, { seed: 5, numRuns: 10 });
    });

    it("ranks rarer words first, whatever their case, accents or endings", async () => {
      const space = await putTexts({
        nuts: "Ana has allergies to peanuts",
        cafe: "Ana runs a Café",
        city: "Ana moved to Lisbon",
        none: "the weather is fine",
      });
      expect(await find(space, "does ana have a peanut allergy?")).toEqual(["nuts", "city", "cafe"]);
      expect(await find(space, "the CAFE")).toEqual(["cafe"]);
      expect(await find(space, "moving")).toEqual(["city"]);
      expect(await find(space, "zebra")).toEqual([]);
      expect(await store.search(space, { text: "ana", limit: 2 })).toHaveLength(2);
    });

    it("finds Chinese words inside a sentence", async () => {
      const space = await putTexts({ nuts: "我对花生过敏", flower: "我的生日想要花", cat: "我养了一只猫叫Momo" });
      expect(await find(space, "花生")).toEqual(["nuts", "flower"]);
      expect(await find(space, "我的猫呢？")).toEqual(["cat"]);
      expect(await find(space, "momo")).toEqual(["cat"]);
    });

    it("never reads a query as syntax", async () => {
      const space = await putTexts({ tea: "green tea", near: "near the null" });
      for (const text of [
        '"tea',
        "tea*",
        "NOT tea",
        "-tea",
        "terms:tea",
        "tea & !(",
        "tea'); --",
        "{tea,\\}",
        "tea\0",
      ]) {
        expect(await find(space, text)).toEqual(["tea"]);
      }
      expect(await find(space, "NEAR(NULL)")).toEqual(["near"]);
      for (const text of ["", "*", "%", "te*", '""', "\ud800", LONG]) expect(await find(space, text)).toEqual([]);
    });

    it("stops finding what was replaced or deleted", async () => {
      const space = fresh();
      for (const key of "abc") await store.put(space, key, key, { text: "old", vector: [1, 0] });
      await store.put(space, "a", "a", { text: "new" });
      await store.put(space, "b", "b");
      await store.delete(space, "c");
      expect(await other.search(space, { text: "old", vector: [1, 0], limit: 5 })).toEqual([]);
      expect(await find(space, "new")).toEqual(["a"]);
    });

    it("finds the nearest vectors of the same length, in a space and below", async () => {
      const space = fresh();
      const vectors = { same: [2, 0], close: [3, 4], opposite: [-1, 0], zero: [0, 0], longer: [1, 0, 0] };
      for (const [key, vector] of Object.entries(vectors)) await store.put([...space, key], key, key, { vector });
      await store.put(fresh(), "outside", 1, { vector: [1, 0] });
      const found = await other.search(space, { vector: [5, 0], limit: 10 });
      expect(keys(found)).toEqual(["same", "close", "opposite"]);
      expect(found.map(({ score }) => score)).toEqual([1, 0.6, -1].map((score) => expect.closeTo(score, 4)));
      expect(keys(await store.search(space, { vector: [0, 1], limit: 1 }))).toEqual(["close"]);
      expect(await store.search(space, { vector: [0, 0], limit: 1 })).toEqual([]);
      await expect(store.put(space, "k", 1, { vector: [NaN] })).rejects.toMatchObject({ code: "INVALID_INPUT" });
    });

    it("puts first what matches by both text and vector", async () => {
      const space = fresh();
      await store.put(space, "both", 1, { text: "tea with milk", vector: [1, 1] });
      await store.put(space, "text", 1, { text: "tea" });
      await store.put(space, "vector", 1, { text: "coffee", vector: [1, 0] });
      const found = keys(await store.search(space, { text: "tea", vector: [1, 0], limit: 5 }));
      expect([found[0], found.length]).toEqual(["both", 3]);
    });
  });
}
