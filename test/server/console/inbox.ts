import { readFileSync } from "node:fs";
import { type Context, filePart } from "conclave-agents";
import { scriptedModel } from "conclave-agents/testing";
import { expect, test, vi } from "vitest";
import { until } from "../../support.js";
import { servedWithAuth, sign } from "../identities.js";
import { echo, held, served, stages } from "../support.js";
import { open } from "./browser.js";

const guarded = (use: unknown) => stages({ use, approval: true });
const CARD = "Approval for stage0";

export function inboxTests(): void {
  test("a double click, and a new arrival, decide only the card that was read", async () => {
    const pay = vi.fn(echo);
    const { app, url } = await served(guarded(pay));
    for (const user of ["ada", "bob"]) await app.run(`refund ${user}`, { user, conversation: "c" });
    const { button, link, shows, isAccessible } = await open(url);
    await link("Inbox 2").waitFor();
    await link(/^ada/).click();
    await shows("The conversation so far", "refund ada");
    await app.run("refund cy", { user: "cy" });
    await link("Inbox 3").waitFor();
    await isAccessible();
    await button("Approve").dblclick();
    await shows(CARD, /For ada.*The approved call succeeded/);
    expect([pay.mock.calls.map(([input]) => input), (await app.runs.waits()).total]).toEqual([["refund ada"], 2]);
    expect(await button("Approve").count()).toBe(0);
  });

  test("a decision is still shown after its conversation has been deleted", async () => {
    const { app, url } = await served(guarded(echo));
    await app.run("my lamp", { runId: "r", user: "ada", conversation: "c" });
    await app.runs.approve("r", { by: "sam" });
    await app.conversations.delete({ user: "ada", conversation: "c" });
    const { link, shows, isAccessible } = await open(`${url}/#/inbox?tab=decided`);
    await link(/Conversation deleted/).click();
    await shows(CARD, /approved.*sam.*Succeeded.*r:run\//s);
    await isAccessible();
  });

  test("a run's next approval does not take the place of the one just decided", async () => {
    const second = vi.fn(echo);
    const { app, url } = await served(stages({ use: echo, approval: true }, { use: second, approval: true }));
    await app.run("x", { runId: "a/b?c" });
    const { button, shows } = await open(`${url}/#/runs?item=${encodeURIComponent("a/b?c")}`);
    await button("Approve").click();
    await button("Review").waitFor();
    expect(await button("Approve").count()).toBe(0);
    await button("Review").click();
    await button("Reject").click();
    await shows("Calls", /stage1\s+rejected/);
    expect(second).not.toHaveBeenCalled();
  });

  test("an approved call outlives a reload, its failure shows, and the tab that lost is told", async () => {
    const slow = held();
    const declined = (input: unknown, ctx: Context) =>
      slow.use(input, ctx).then(() => Promise.reject(new Error("card declined")));
    const { app, url } = await served(guarded(declined));
    await app.run("ten", { runId: "r" });
    const [winner, loser] = [await open(`${url}/#/runs?item=r`), await open(`${url}/#/runs?item=r`)];
    await loser.button("Reject").waitFor();
    await loser.page.route("**/v1/runs/r", (route) => route.abort());
    await winner.button("Approve").click();
    await slow.entered;
    await winner.page.goto(`${url}/#/inbox?tab=decided`);
    await winner.page.reload();
    await winner.link(/stage0/).click();
    await winner.shows(CARD, "is under way");

    await loser.button("Reject").click();
    await loser.shows(CARD, "came too late");
    expect(await loser.region(CARD).textContent()).not.toMatch(/r:|changed code/);
    await loser.page.unrouteAll();
    await loser.shows(CARD, /Your rejection came too late.*Approved by operator/);
    slow.release.open();
    await winner.shows(CARD, /The approved call failed: .*card declined/);
  });

  test("slow approvals leave the page usable, and whoever approves second is told", async () => {
    const slow = held();
    const pay = vi.fn(slow.use);
    const { app, url } = await served(guarded(pay));
    for (let i = 0; i < 8; i++) await app.run(`refund ${i}`, { runId: `r${i}` });
    const { page, button, link, shows } = await open(url);
    await page.clock.install();
    for (let i = 0; i < 7; i++) {
      await link(`refund ${i}`).click();
      await shows(CARD, `refund ${i}`);
      await page.clock.fastForward(600);
      await button("Approve").click();
      await until(() => pay.mock.calls[i]);
    }
    await link("refund 7").click();
    await shows(CARD, "refund 7");
    await page.route("**/approve", async (route) => {
      void app.runs.approve("r7", { by: "kim" });
      await until(() => pay.mock.calls[7]);
      await route.continue();
    });
    await button("Approve").click();
    await shows(CARD, /Your approval came too late.*Approved by kim/);
    slow.release.open();
    await until(async () => (await app.runs.list({ status: "done" })).runs.length === 8);
  });

  test("staff sign in, edit a model's tool call, and see its tokens and cost", async () => {
    const refund = vi.fn(echo);
    const usage = { inputTokens: 1200, outputTokens: 30, cost: 0.25 };
    const model = scriptedModel([{ toolCalls: [{ name: "refund", input: { amount: 90 } }], usage }, "Refunded."]);
    const { url, ada, sam } = await servedWithAuth({
      plugins: { model: { use: model }, refund: { use: refund } },
      agents: { main: { model: "model", tools: [{ name: "refund", approval: true }] } },
    });
    await ada.call("/v1/runs", { input: "my money", conversation: "c" });
    const { page, button, link, shows, says, isAccessible } = await open(url);
    for (const [token, answer] of [
      ["wrong", "That token is wrong"],
      [ada.token, "ada is not a member of staff"],
      [sam.token, "Sign out"],
    ] as const) {
      await page.getByLabel("Token").fill(token);
      await page.keyboard.press("Enter");
      await says(answer);
      if (token === "wrong") await isAccessible();
    }
    await link(/^ada/).click();
    await button("Edit").click();
    await page.getByLabel("Edited input").fill('{ "amount": 40 }');
    await page.getByLabel("Reason").fill("half was used");
    await button("Approve the edit").click();
    await shows("Approval for refund", /Approved with an edit by sam.*half was used.*succeeded/s);
    expect(refund.mock.calls.map(([input]) => input)).toEqual([{ amount: 40 }]);
    await link("Open the run").click();
    await says("1,200 tokens in, 30 out · cost 0.25");
    await button("Sign out").click();
    await page.getByLabel("Token").waitFor();
  });

  test("a question is answered from a later page, and an answer that does not fit is refused", async () => {
    const ask = (input: string, ctx: Context) =>
      ctx.question({ text: `How many ${input}?`, to: "staff", schema: { type: "integer" } });
    const { app, url } = await served({ agents: { main: { use: ask } } });
    for (let i = 1; i <= 26; i++) await app.run(`of item ${i}`, { runId: `r${i}` });
    const { page, button, link, shows } = await open(url);
    await link("To decide 26").waitFor();
    await link("Next page").click();
    await link(/item 26/).click();
    for (const answer of ["lots", "40"]) {
      await page.getByLabel("Your answer").fill(answer);
      await button("Answer").click();
      await shows("Question from main", answer === "40" ? "Answered by operator" : "does not fit");
    }
    expect(await until(async () => (await app.runs.get("r26")).result?.ok && app.runs.get("r26"))).toMatchObject({
      result: { output: 40 },
    });
  });

  test("staff see a customer's photo and words, and keep a half-written reply through an expired token", async () => {
    const { app, url, sam } = await servedWithAuth({ agents: { main: { use: "human" } } });
    const svg = `<svg xmlns="http://www.w3.org/2000/svg" width="7" height="7">${" ".repeat(30_000)}</svg>`;
    const parts = [filePart(Buffer.from(svg), "image/svg+xml", "box.svg"), { type: "text", text: "It came broken" }];
    await app.run({ parts }, { user: "ada", conversation: "c" });
    const { page, link } = await open(`${url}/#/inbox?tab=people&conversation=c&user=ada`);
    const signIn = () =>
      page
        .getByLabel("Token")
        .fill(sam.token)
        .then(() => page.keyboard.press("Enter"));
    await signIn();
    await page.getByRole("log").getByText("It came broken").waitFor();
    await until(() => page.evaluate("document.querySelector('.attachment img').naturalWidth === 7"));
    const [download] = await Promise.all([page.waitForEvent("download"), link(/^box.svg/).click()]);
    expect([download.suggestedFilename(), readFileSync(await download.path(), "utf8")]).toEqual(["box.svg", svg]);

    await page.getByLabel("Reply").fill("I am sorry");
    const headers = { authorization: `Bearer ${await sign({ sub: "sam", role: "support", exp: 1 })}` };
    await page.route("**/v1/**", (route) => route.continue({ headers }), { times: 1 });
    await signIn();
    expect(await page.getByLabel("Reply").inputValue()).toBe("I am sorry");
  });

  test("a conversation that was handed over is answered and released", async () => {
    const { app, url } = await served({ agents: { main: { use: "human" } } });
    const id = { user: "ada", conversation: "c" };
    await app.run("a person, please", id);
    const { page, button, link, says, isAccessible } = await open(url);
    await link("Handed over 1").click();
    await link(/^ada/).click();
    await page.getByLabel("Reply").fill("Here I am");
    await button("Send").dblclick();
    await page.getByRole("log").getByText("Here I am").waitFor();
    await isAccessible();
    await button("Release to the agents").click();
    await says("back with the agents");
    expect((await app.conversations.read(id)).filter(({ role }) => role === "staff")).toHaveLength(1);
  });
}
