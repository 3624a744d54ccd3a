import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { daysOf } from "../../examples/report/days.ts";
import { refuse, say, startProvider } from "../models/server.js";
import { runExample } from "./support.js";

test("the example writes its report with no key", async () => {
  const { stderr, markdown, dir } = await runExample("tickets.csv");
  expect(stderr).not.toMatch(/warn/i);
  expect(markdown).toContain("- Tickets: **48**");
  expect(markdown).toMatch(/\| late delivery \| 1\d \| █{20} \|/);
  expect(markdown).toContain("| 2026-03-05 | 10 |");
  expect(markdown).toContain("| 4117 | The kettle leaks and there were sparks from the plug | damaged item | safety |");
  expect(readFileSync(join(dir, "out/report.html"), "utf8").match(/<svg class="wide"/g)).toHaveLength(2);
});

test("with a model, unsure tickets are asked about, and the summary is made from figures alone", async () => {
  const isSummary = ({ body }) => body.messages[0].content.includes("three plain sentences");
  const { baseUrl, requests } = await startProvider((response, request) =>
    say(isSummary(request) ? "Deliveries ran <b>late</b>." : "none")(response, request),
  );
  const { markdown } = await runExample("tickets.csv", { LLM_BASE_URL: baseUrl, LLM_MODEL: "any" });
  expect(markdown).toContain("Deliveries ran &lt;b&gt;late&lt;/b&gt;.");
  expect(requests.map(({ body }) => body.messages.at(-1).content)).toContain("Are you hiring for the summer?");
  expect(requests.length).toBeLessThan(12);
  expect(JSON.parse(requests.find(isSummary)!.body.messages.at(-1).content)).toMatchObject({
    figures: { tickets: 48 },
  });
  expect(JSON.stringify(requests.find(isSummary)!.body)).not.toContain("kettle");
});

test.each([
  ["is revised", ["Of 480 tickets, most were late.", "Of 48 tickets, most were late."], "Of 48 tickets, most were"],
  ["is left out after three passes", ["Of 480 tickets.", "Of 481 tickets.", "Of 482 tickets."], "summary is left out"],
])("a summary with an invented number %s", async (_, drafts, expected) => {
  const asked: string[] = [];
  const { baseUrl } = await startProvider((response, request) => {
    const { messages } = request.body;
    const isSummary = messages[0].content.includes("three plain sentences");
    return say(isSummary ? drafts[asked.push(messages.at(-1).content) - 1] : "none")(response, request);
  });
  const { markdown } = await runExample("tickets.csv", { LLM_BASE_URL: baseUrl, LLM_MODEL: "any" });
  expect(markdown).toContain(expected);
  expect(markdown).not.toMatch(/Of 48\d/);
  expect(asked).toHaveLength(drafts.length);
  expect(asked[1]).toContain("480 is not in the figures");
});

test("every urgent ticket is listed with its id, safety first, and a day with no tickets is charted", async () => {
  const urgent = Array.from({ length: 14 }, (_, i) => `T${i},2026-01-30,Where is my order? It is urgent`);
  const rows = ["Ticket ID,date,text", ...urgent, "T99,2026-02-02,The toaster caught fire"].join("\n");
  const { markdown } = await runExample("mine.csv", {}, { "mine.csv": rows });
  const listed = [...markdown.matchAll(/^\| (T\d+) \|.*(?:safety|critical) \|$/gm)].map(([, id]) => id);
  expect(listed).toEqual(["T99", ...urgent.map((_, i) => `T${i}`)]);
  expect(markdown).toContain("| 2026-01-31 | 0 |");
  expect(markdown).toContain("| 2026-02-01 | 0 |");
});

test("a model that fails costs only the summary", async () => {
  const { baseUrl } = await startProvider(refuse(401, "bad key"));
  const { markdown, stderr } = await runExample("tickets.csv", { LLM_BASE_URL: baseUrl, LLM_MODEL: "any" });
  expect(stderr).toContain("skipping after");
  expect(markdown).toContain("- Tickets: **48**");
});

test("an export as a spreadsheet saves it is read, and rows with no text are counted apart", async () => {
  const rows =
    "\ufeffID;Date;Text\r\n1;2026-01-01;Where is my order?\r\n2;2026-01-01;\r\n3;2026-01-02;I forgot my password\r\n";
  const { markdown } = await runExample("mine.csv", {}, { "mine.csv": rows });
  expect(markdown).toContain("- Tickets: **2** (and 1 with no text)");
  expect(markdown).toContain("| 2026-01-02 | 1 |");
});

test.each([
  [["2026/3/2", "2026-03-13T09:30:00Z"]],
  [["02.03.2026", "13.03.2026 09:30"]],
  [["3/2/26", "3/13/26"]],
  [["March 2, 2026", "13 Mar 2026 09:30"]],
])("dates written as %j are read", (column) => {
  expect(daysOf([...column, ""])).toEqual(["2026-03-02", "2026-03-13", undefined]);
});

test.each([
  [["02/03/2026", "03/03/2026"], /"02\/03\/2026" in row 1 may have its day or its month first/],
  [["2026-03-02", "2026-02-30"], /row 2 cannot be read/],
  [["46083"], /cannot be read/],
])("dates written as %j are refused", (column, message) => {
  expect(() => daysOf(column)).toThrow(message);
});
