import { expect, test } from "vitest";
import { z } from "zod";
import { served } from "./support.js";

const MANY = 20_000;
const list = (item: unknown) => Array(MANY).fill(item);
const tree = (depth: number): unknown => (depth ? Array(10).fill(tree(depth - 1)) : "x");

async function send(input: z.ZodType, value: unknown) {
  const { call } = await served({ record: false, agents: { main: { use: { input, execute: () => "ran" } } } });
  return (await call("/v1/runs", { input: value })).body;
}

const nested = (item: z.ZodType): z.ZodType => z.union([item, z.array(z.lazy(() => nested(item)))]);

test.each<[string, (item: z.ZodType) => z.ZodType, unknown]>([
  ["an array", (item) => z.object({ tags: z.array(item).optional() }), { tags: list("x") }],
  ["a record", (item) => z.record(z.string(), item), { ...list("x") }],
  ["an object's other keys", (item) => z.object({}).catchall(item), { ...list("x") }],
  ["a tree", nested, tree(4)],
  ["a tree of unions that each fail as a whole", nested, tree(4)],
])("a plugin's schema stops collecting the faults of %s", async (name, shape, value) => {
  let checked = 0;
  const item = z.string().refine(() => ++checked < 0, { abort: name.includes("whole") });
  expect(await send(shape(item), value)).toMatchObject({ error: { code: "INVALID_INPUT" } });
  expect(checked).toBeGreaterThan(0);
  expect(checked).toBeLessThan(1000);
});

test("the limit on faults changes no verdict, nor the plugin's own use of its schema", async () => {
  const words = z.array(z.string());
  expect(await send(z.union([words, z.array(z.number())]), list(1))).toMatchObject({ output: "ran" });
  expect((await send(words, [...list("x"), 1])).error.message).toContain(`${MANY}: Invalid input`);
  expect(words.safeParse(list(1)).error?.issues).toHaveLength(MANY);
});

test("a refinement never sees the items that were left unchecked", async () => {
  const input = z.array(z.string().min(2)).refine((words) => words.every((word) => word.trim()));
  expect(await send(input, [...list("x"), null])).toMatchObject({ error: { code: "INVALID_INPUT" } });
});
