import { join } from "node:path";
import type { Context } from "conclave-agents";
import { serve } from "conclave-agents/server";
import { expect, onTestFinished, test, vi } from "vitest";
import { project, start, until, writeFiles } from "../../support.js";
import { echo, held, served, stages } from "../support.js";
import { open } from "./browser.js";

const TICKET = 'where is my parcel <img src=x onerror="document.title=1"><b>now</b>';

const desks = (shipping: unknown) => ({
  agents: {
    main: {
      mode: "router",
      fallback: "other",
      routes: {
        shipping: { examples: ["where is my parcel", "track my parcel", "my parcel is late"] },
        billing: { examples: ["refund my order", "money back", "wrong invoice"] },
      },
    },
    shipping: { use: shipping },
    billing: { use: echo },
    other: { use: echo },
  },
});

export function runTests(): void {
  test("a transcript is sent again only when it has changed", async () => {
    const { app, url } = await served(stages(echo));
    await app.run("my lamp", { conversation: "c" });
    const { page, says } = await open(`${url}/#/conversations?conversation=c`);
    await says("my lamp");
    const poll = (status: number) =>
      page.waitForResponse((response) => response.url().includes("conversations/c") && response.status() === status);
    await poll(304);
    expect(await page.locator(".transcript li").count()).toBe(2);
    await Promise.all([poll(200), app.run("it flickers", { conversation: "c" })]);
    await page.locator(".transcript").getByText("it flickers").first().waitFor();
  });

  test("by keyboard on a phone: Try is a chat, with the reply in view and markup shown as text", async () => {
    const shipping = (text: string, ctx: Context) => {
      ctx.setDetails({ sources: ["delivery.md"] });
      return text === "A-1042" ? "It left today." : "Which order?";
    };
    const { url } = await served({ ...desks(shipping), record: false });
    const { page, link, region, shows, says, isAccessible } = await open(url, {
      viewport: { width: 390, height: 664 },
    });
    await says("Nothing is waiting");
    await page.keyboard.press("/");
    await page.getByPlaceholder("Message main").waitFor();
    for (const [text, reply] of [
      [TICKET, "Which order?"],
      ["A-1042", "It left today."],
    ] as const) {
      await page.keyboard.insertText(text);
      await page.keyboard.press("Enter");
      await says(reply);
    }
    const { y, height } = (await page.getByText("It left today.").boundingBox())!;
    expect(y > 0 && y + height < (await page.getByLabel("Message", { exact: true }).boundingBox())!.y).toBe(true);
    await isAccessible();

    await link("Conversations").click();
    await link(/A-1042/).click();
    await says("Sources: delivery.md");
    await says("shipping · by conversation");
    await isAccessible();
    await link("View run").first().click();
    await shows("Input", TICKET);
    await page.getByRole("button", { name: /^main/ }).focus();
    const calls = await region("Calls").getByRole("button").allTextContents();
    const place = calls.findIndex((call) => call.startsWith("shipping"));
    for (let i = 0; i < place; i++) await page.keyboard.press("ArrowDown");
    await shows("Selected call", /^shipping.*Which order/);
    expect([await page.locator("main img, b").count(), await page.title()]).toEqual([
      0,
      `${TICKET.slice(0, 60)} · Run of main · Conclave`,
    ]);
  });

  test("a double click sends once, long numbers are refused, and slow runs leave the page usable", async () => {
    const slow = held();
    const main = vi.fn(slow.use);
    const { url } = await served({ agents: { main: { use: main } } });
    const { page, button, link, says } = await open(`${url}/#/try`);
    const box = page.getByPlaceholder("Message main");
    await page.getByLabel("JSON").check();
    await box.fill('{ "order": 12345678901234567890 }');
    await button("Send").click();
    await says("more digits than a number can keep");
    for (let i = 1; i <= 7; i++) {
      await box.fill(String(i));
      await button("Send").dblclick();
      await page.waitForURL(/conversation=/);
      if (i === 1) await says("working");
      await button("New chat").click();
    }
    await link(/^Runs/).click();
    await until(async () => (await link(/running/).count()) === 7);
    expect(main.mock.calls.map(([input]) => input)).toEqual([1, 2, 3, 4, 5, 6, 7]);
    slow.release.open();
  });

  test("tabs that each stream runs leave connections for the rest of the console", async () => {
    const slow = held();
    const main = vi.fn(slow.use);
    const { url } = await served({ agents: { main: { use: main } } });
    const { page, link } = await open(`${url}/#/try`);
    const openTab = async () =>
      (await Promise.all([page.waitForEvent("popup"), page.evaluate("void window.open(location.href)")]))[0];
    const tabs = [page, await openTab(), await openTab(), await openTab()];
    for (const [i, tab] of [...tabs, ...tabs].entries()) {
      await tab.getByPlaceholder("Message main").fill(`message ${i}`);
      await tab.getByRole("button", { name: "Send", exact: true }).dispatchEvent("click");
      await until(() => main.mock.calls.length > i);
      await tab.waitForURL(/conversation=/);
      await tab.getByRole("button", { name: "New chat", exact: true }).dispatchEvent("click");
    }
    await link(/^Runs/).click();
    await until(async () => (await link(/running/).count()) === 8);
    slow.release.open();
  });

  test("a running call shows, is cancelled and resumed; a forgotten run and an unknown link say so", async () => {
    const slow = held();
    const { app, url } = await served(stages(slow.use));
    void app.run("slow", { runId: "r" });
    await slow.entered;
    const { button, shows, says, visit } = await open(`${url}/#/runs?item=r`);
    await shows("Calls", /stage0\s+running/);
    await button("Cancel").click();
    await shows("Calls", /stage0\s+cancelled/);
    slow.release.open();
    await button("Resume").click();
    await shows("Output", "slow");
    await app.runs.delete("r");
    await says("There is no such run");
    await visit("nowhere");
    await says("no page at this address");
  });

  test("after a plugin is mended, a failed run can be resumed anyway or run again, and a waiting one approved", async () => {
    const dir = project({
      "conclave.yaml": `
record: true
agents:
  main: { use: ./main.mjs, isolation: inline }
  pay: { use: ./main.mjs, isolation: inline, approval: true, expose: true }`,
      "main.mjs": 'export default () => { throw new Error("typo"); };',
    });
    const app = await start(join(dir, "conclave.yaml"));
    const server = await serve(app, { port: 0 });
    onTestFinished(() => server.close());
    for (const runId of ["a", "b"]) await app.run("x", { runId });
    await app.run("x", { runId: "c", agent: "pay" });
    writeFiles(dir, { "main.mjs": 'export default () => "mended";' });
    await app.reload();
    const { page, button, shows, visit } = await open(`${server.url}/#/runs?item=a`);
    await button("Resume").click();
    await button("Resume anyway").waitFor();
    expect(await page.getByText("--force").count()).toBe(0);
    await button("Resume anyway").click();
    await shows("Output", "mended");
    await visit("runs?item=b");
    await button("Run again").click();
    await shows("Output", "mended");
    expect((await app.runs.get("b")).status).toBe("failed");
    await visit("runs?item=c");
    await button("Approve").click();
    await button("Go on with the changed code").click();
    await shows("Approval for pay", "succeeded");
  });

  test("runs are found by filters in the address, a handoff is explained, and a route is corrected", async () => {
    const handOff = (_: string, ctx: Context) => ctx.setDetails({ handoff: { to: "billing", note: "wants money" } });
    const { app, url, call } = await served(desks(handOff));
    for (const input of ["track my parcel", "wrong invoice"]) await app.run(input);
    const { page, button, link, region, shows, isAccessible } = await open(`${url}/#/runs?answeredBy=billing`);
    await link(/wrong invoice/).waitFor();
    await page.getByRole("searchbox").fill("parcel");
    await page.keyboard.press("Enter");
    await page.waitForURL(/words=parcel&answeredBy=billing/);
    await page.reload();
    await shows("Results", /^track my parceldonebilling/);
    expect(await region("Results").getByRole("link").count()).toBe(1);
    await isAccessible();

    await link(/track my parcel/).click();
    await shows("Route", "went to shipping first. Then shipping handed it to billing: “wants money”");
    await button("Correct the route").click();
    await shows("Route", "Corrected to “billing”");
    expect((await call("/v1/corrections")).body.corrections).toMatchObject([{ text: "track my parcel" }]);
    await isAccessible();

    await link("Overview").click();
    await shows("Runs", /^Runs2/);
    await shows("Routes", "billing2100%");
    await isAccessible();
  });

  test("a debate says who won and why: a judge, a tie, a round set aside", async () => {
    const yes = (input: unknown) => (typeof input === "string" ? "yes" : Promise.reject(new Error("gone")));
    const debate = (members: string[], rest: object) => ({ mode: "debate", members, expose: true, ...rest });
    const { app, url } = await served({
      agents: {
        main: debate(["a", "b", "c"], { rounds: 1, decide: { judge: "judge" } }),
        tied: debate(["a", "b"], { rounds: 1 }),
        thinned: debate(["a", "b", "c"], { rounds: 2 }),
        ...{ a: { use: yes }, b: { use: () => "no" }, c: { use: yes }, judge: { use: () => "no" } },
      },
    });
    for (const agent of ["main", "tied", "thinned"]) await app.run("well?", { agent, runId: agent });
    const { shows, visit } = await open(`${url}/#/runs?item=main`);
    await shows("Tally", /The judge chose “no”, overruling the vote for “yes”.*no \(won\)/);
    await visit("runs?item=tied");
    await shows("Tally", "a tie. “yes” won because a ranks first");
    await visit("runs?item=thinned");
    await shows("2 rounds", "2 (set aside)");
  });
}
