import { createServer } from "node:http";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { until } from "../support.js";
import { blankPage, executablePath, shareBrowser } from "./console/browser.js";
import { inboxTests } from "./console/inbox.js";
import { runTests } from "./console/runs.js";
import { teamTests } from "./console/team.js";
import { echo, served } from "./support.js";

if (!executablePath)
  process.stderr.write("No Chromium was found on PATH, so the console's browser tests are skipped.\n");

// The tests are gathered here so that they share one browser.
describe.skipIf(!executablePath)("the console (needs Chromium)", () => {
  shareBrowser();
  describe("inbox", inboxTests);
  describe("conversations and runs", runTests);
  describe("team and server", teamTests);

  test("a page from another origin can chat only if the operator has named it", async () => {
    const site = createServer((_, response) => response.end("a shop")).listen(0, "127.0.0.1");
    onTestFinished(() => void site.close());
    const origin = `http://127.0.0.1:${(await until(() => site.address() as any)).port}`;
    const main = vi.fn(echo);
    const config = { agents: { main: { use: main } } };
    const [closed, allowed] = [await served(config), await served(config, { allowOrigins: [origin] })];
    const page = await blankPage();
    await page.goto(origin);
    const chat = (url: string, mode: "cors" | "no-cors") =>
      page.evaluate(
        ([url, mode]) => {
          const body = JSON.stringify({ model: "main", messages: [{ role: "user", content: "hi" }] });
          const init = { method: "POST", mode, headers: { "content-type": "application/json" }, body };
          return fetch(`${url}/v1/chat/completions`, init).then(
            ({ status }) => status,
            () => "blocked",
          );
        },
        [url, mode] as const,
      );
    expect([await chat(closed.url, "cors"), await chat(closed.url, "no-cors")]).toEqual(["blocked", "blocked"]);
    expect(main).not.toHaveBeenCalled();
    expect(await chat(allowed.url, "cors")).toBe(200);
  });
});
