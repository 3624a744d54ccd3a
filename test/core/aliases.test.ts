import { expect, test } from "vitest";
import { startProject } from "../support.js";

const list = (item: string, count: number) => `[${Array(count).fill(item).join(",")}]`;
const nested = (level: (below: string) => string, leaf: string) =>
  [`a0: &a0 ${leaf}`, ...Array.from({ length: 30 }, (_, i) => `a${i + 1}: &a${i + 1} ${level(`*a${i}`)}`)].join("\n");

test.each([
  ["nested empty lists", nested((below) => list(below, 9), "[]"), /yaml:\d+: the aliases expand to over the limit/],
  ["nested merges", nested((below) => `{ <<: ${list(below, 9)} }`, "{}"), /the aliases expand to over the limit/],
  ["a long text", `a: &a ${"x".repeat(1e6)}\nb: ${list("*a", 5000)}`, /yaml:2: the aliases expand/],
  ["a long variable", `a: &a \${LONG}\nb: ${list("*a", 5000)}`, /yaml:2: the aliases expand/],
  ["too many", `a: &a 1\nb: ${list("*a", 10_001)}`, /over the limit of 10000 aliases/],
  ["a circle", "a: &a [*a]", /yaml:1: the alias \*a stands inside its own anchor/],
])("aliases are refused before they expand: %s", async (_, yaml, message) => {
  await expect(startProject({ "conclave.yaml": yaml }, { env: { LONG: "x".repeat(1e5) } })).rejects.toThrow(message);
});

test("hundreds of agents may share a long prompt", async () => {
  const agents = Array.from({ length: 300 }, (_, i) => `  a${i}: { <<: *base }`);
  const base = `  main: &base { use: calculator, description: ${"x".repeat(20_000)} }`;
  const app = await startProject({ "conclave.yaml": ["agents:", base, ...agents].join("\n") });
  expect(app.plugin("a299")).toBeDefined();
});
