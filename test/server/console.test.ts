import { existsSync } from "node:fs";
import { createServer } from "node:http";
import { delimiter, join } from "node:path";
import type { Context } from "conclave-agents";
import { type Browser, chromium } from "playwright-core";
import { afterAll, beforeAll, describe, expect, onTestFinished, test, vi } from "vitest";
import { until } from "../support.js";
import { echo, held, served } from "./support.js";

const executablePath = (process.env.PATH ?? "")
  .split(delimiter)
  .flatMap((dir) => ["chromium", "chromium-browser", "google-chrome"].map((name) => join(dir, name)))
  .find(existsSync);
if (!executablePath)
  process.stderr.write("No Chromium was found on PATH, so the console's browser tests are skipped.\n");

const TICKET = 'refund <img src=x onerror="document.title=1"><b>now</b>';

describe.skipIf(!executablePath)("the console (needs Chromium)", () => {
  let browser: Browser;
  beforeAll(async () => {
    browser = await chromium.launch({ executablePath });
  });
  afterAll(() => browser.close());

  /** Fails the test if the page throws, or asks anything of another server. */
  async function open(url: string) {
    const page = await browser.newPage();
    const faults: unknown[] = [];
    page.on("pageerror", (error) => faults.push(error));
    page.on("request", (request) => request.url().startsWith(new URL(url).origin) || faults.push(request.url()));
    onTestFinished(async () => {
      await page.close();
      expect(faults).toEqual([]);
    });
    await page.goto(url);
    const region = (name: string) => page.getByRole("region", { name, exact: true });
    const shows = (name: string, text: string) => region(name).filter({ hasText: text }).waitFor();
    return { page, region, shows };
  }

  test("by keyboard: starts a run, approves a step and opens its trace, with markup shown as text", async () => {
    const refund = vi.fn((text: string, ctx: Context) => {
      ctx.addUsage({ inputTokens: 12, outputTokens: 5 });
      return `done: ${text}`;
    });
    const routes = {
      refund: { examples: ["refund my order", "money back"] },
      help: { examples: ["how do I", "help"] },
    };
    const { url } = await served({
      agents: { main: { mode: "router", routes }, refund: { use: refund, approval: true }, help: { use: echo } },
    });
    const { page, region, shows } = await open(url);
    await page.getByPlaceholder("Try main").waitFor();
    await page.keyboard.press("/");
    await page.keyboard.insertText(TICKET);
    await page.keyboard.press("Control+Enter");
    await shows("Approval for refund", TICKET);
    await shows("Routed to refund by classifier", "help");
    expect(refund).not.toHaveBeenCalled();

    await page.getByLabel("Reason").focus();
    for (const key of ["Tab", "Tab", "Enter"]) await page.keyboard.press(key);
    await shows("Output", `done: ${TICKET}`);
    await page.keyboard.press("Tab");
    await page.keyboard.press("ArrowDown");
    await region("Selected call").getByRole("heading", { name: "refund", exact: true }).waitFor();
    await shows("Selected call", "12 tokens in, 5 out");
    await page.getByRole("navigation", { name: "Runs" }).getByText(TICKET).waitFor();
    expect([await page.locator("aside img, main img, b").count(), await page.title()]).toEqual([0, "Conclave"]);
  });

  test("asks for the token, draws the team, and rejects from the list of approvals", async () => {
    const { app, url } = await served(
      { agents: { main: { mode: "pipeline", stages: ["pay"] }, pay: { use: echo, approval: true } } },
      { token: "s3cret" },
    );
    await app.run("ten", { runId: "a/b?c" });
    const { page, region, shows } = await open(url);
    for (const token of ["wrong", "s3cret"]) {
      await page.getByLabel("This server needs its token.").fill(token);
      await page.keyboard.press("Enter");
      if (token === "wrong") await page.getByText("That is not the token.").waitFor();
    }
    await region("Graph").getByRole("link", { name: /^pay/ }).click();
    await shows("Selected plugin", "Exposedno");
    expect(await region("Graph").locator("path").count()).toBe(1);

    await page.getByRole("link", { name: "Approvals" }).click();
    await page.getByLabel("Reason").fill("too much");
    await page.getByRole("button", { name: "Reject" }).click();
    await page.getByText("Nothing is waiting").waitFor();
    await page.getByRole("link", { name: /ten/ }).click();
    await shows("Error", "too much");
  });

  test("shows a live run's text, cancels it and resumes it", async () => {
    const main = held();
    const { page, shows } = await open((await served({ record: false, agents: { main: { use: main.use } } })).url);
    await page.getByPlaceholder("Try main").fill("slow");
    await page.getByRole("button", { name: "Run" }).click();
    await page.getByText("working").waitFor();
    await page.getByRole("button", { name: "Cancel" }).click();
    expect(await main.stopped).toBe("CANCELLED");
    main.release.open();
    await page.getByRole("button", { name: "Resume" }).click();
    await shows("Output", "slow");
  });

  test("shows a debate's rounds and tally", async () => {
    const says = (answer: string) => ({ use: () => answer });
    const { app, url } = await served({
      agents: { main: { mode: "debate", members: ["a", "b", "c"] }, a: says("yes"), b: says("no"), c: says("yes") },
    });
    await app.run("well?", { runId: "r" });
    const { region, shows } = await open(`${url}/#/runs?item=r`);
    await shows("Tally · decided by majority", "yesa, c2 votes");
    expect([
      await region("2 rounds").getByRole("row").count(),
      await region("Calls").getByRole("button").count(),
    ]).toEqual([7, 7]);
  });

  test("a page from another origin can chat only if the operator has named it", async () => {
    const site = createServer((_, response) => response.end("a shop")).listen(0, "127.0.0.1");
    onTestFinished(() => void site.close());
    const origin = `http://127.0.0.1:${(await until(() => site.address() as any)).port}`;
    const main = vi.fn(echo);
    const config = { agents: { main: { use: main } } };
    const [closed, allowed] = [await served(config), await served(config, { allowOrigins: [origin] })];
    const page = await browser.newPage();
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
