import fc from "fast-check";
import { expect, test } from "vitest";
import { copyJson, MAX_NESTING } from "#protocol/json.js";
import { start } from "../support.js";

test("a copy equals the value's trip through JSON text", () => {
  fc.assert(
    fc.property(fc.jsonValue(), (value) => {
      expect(copyJson(value)).toEqual(JSON.parse(JSON.stringify(value)));
    }),
    { seed: 1, numRuns: 300 },
  );
});

test("the size limit is the exact length of the JSON in bytes", () => {
  fc.assert(
    fc.property(fc.jsonValue({ stringUnit: "binary" }), (value) => {
      const bytes = Buffer.byteLength(JSON.stringify(value));
      expect(() => copyJson(value, "INVALID_INPUT", bytes)).not.toThrow();
      expect(() => copyJson(value, "INVALID_INPUT", bytes - 1)).toThrow(/larger than the limit/);
    }),
    { seed: 2, numRuns: 300 },
  );
});

test("a Date becomes its ISO string, and undefined is dropped", () => {
  expect(copyJson({ at: new Date(0), gone: undefined, list: [undefined] })).toStrictEqual({
    at: "1970-01-01T00:00:00.000Z",
    list: [null],
  });
});

test.each([
  [1n, "bigint"],
  [Number.NaN, "NaN"],
  [new Map(), "Map"],
  [() => {}, "function"],
  [Buffer.from("x"), "binary buffer"],
  [new Error("x"), "Error"],
])("%s is refused with its place, since JSON would lose it", (value, kind) => {
  expect(() => copyJson({ a: [0, value] })).toThrow(new RegExp(`"a.1" is (a )?${kind}`));
});

test("circular and over-deep values are refused", () => {
  const circle: any = {};
  circle.self = circle;
  expect(() => copyJson(circle)).toThrow(/circular/);
  expect(() => copyJson(JSON.parse("[".repeat(MAX_NESTING) + "]".repeat(MAX_NESTING)))).not.toThrow();
  expect(() => copyJson(JSON.parse("[".repeat(MAX_NESTING + 1) + "]".repeat(MAX_NESTING + 1)))).toThrow(/nested/);
});

test("a __proto__ key stays a key", () => {
  const copy: any = copyJson(JSON.parse('{"__proto__":{"admin":true}}'));
  expect([copy.admin, Object.keys(copy)]).toEqual([undefined, ["__proto__"]]);
});

test("what a callee mutates nobody else sees", async () => {
  const kept = { items: [1] };
  const app = await start({ agents: { main: (input: any) => input.items.push(2) && kept } });
  const input = { items: [1] };
  (await app.request<any>("main", input)).items.push(3);
  expect([input, kept]).toEqual([{ items: [1] }, { items: [1] }]);
});

test("input and output past limits.payload are TOO_LARGE", async () => {
  const app = await start({ limits: { payload: "1KB" }, agents: { main: (text: string) => text + text } });
  expect(await app.run("x".repeat(2000))).toMatchObject({ error: { code: "TOO_LARGE" } });
  expect(await app.run("x".repeat(600))).toMatchObject({ error: { code: "TOO_LARGE", message: /output from "main"/ } });
  expect(await app.run("x")).toMatchObject({ output: "xx" });
});
