import { join } from "node:path";
import { expect, test } from "vitest";
import { runExample } from "../report/support.js";
import { ROOT } from "../support.js";

const DATA = join(ROOT, "../shared/data/banking77");

test("the report example accounts for each of BANKING77's 3,080 tickets", { timeout: 180_000 }, async () => {
  const { markdown } = await runExample("test.csv", { EXPORTS: DATA, TOPICS: join(DATA, "train.csv") });
  const table = markdown.slice(markdown.indexOf("## All topics"));
  const counts = [...table.matchAll(/^\| [^|]+ \| (\d+) \|/gm)].map((match) => Number(match[1]));
  const unsorted = Number(/No topic fits \(10 of (\d+)\)/.exec(markdown)?.[1]);
  expect(markdown).toContain("- Tickets: **3,080**");
  expect(counts).toHaveLength(77);
  expect(counts.reduce((sum, count) => sum + count) + unsorted).toBe(3080);
  // Each topic truly has 40 tickets.
  expect(counts.reduce((sum, count) => sum + Math.abs(count - 40), 0) / 77).toBeLessThan(4);
});
