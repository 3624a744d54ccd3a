import { serve } from "conclave-agents/server";
import { expect, onTestFinished, test } from "vitest";
import { startNats } from "../../nats/server.js";
import { deployment, step } from "../../nats/support.js";
import { until } from "../../support.js";
import { echo, served } from "../support.js";
import { open } from "./browser.js";

export function teamTests(): void {
  test("among 40 agents, names are whole and the failing one comes first; schedules are listed", async () => {
    const names = Array.from({ length: 40 }, (_, i) => `customer-support-regional-desk-${i}`);
    const fail = () => Promise.reject(new Error("no database"));
    const { app, url } = await served({
      agents: {
        main: { mode: "pipeline", stages: names },
        ...Object.fromEntries(names.map((name, i) => [name, { use: i === 39 ? fail : echo }])),
      },
      schedules: { weekly: { cron: "0 8 * * 1", timezone: "Europe/Paris", agent: "main", input: "x" } },
    });
    for (let i = 0; i < 3; i++) await app.run("x", { agent: names[39] });
    const { link, region, shows, isAccessible } = await open(`${url}/#/team`);
    await shows("Needs attention", /desk-39 failing 3 failures in a row.*no database/);
    await region("Needs attention").getByRole("link").click();
    await shows("Selected plugin", /no database.*Exposedno/);
    const isWhole = await region("Graph")
      .locator("a")
      .evaluateAll((nodes) => nodes.map((node) => node.scrollHeight <= node.clientHeight));
    expect([isWhole.includes(false), await region("Graph").locator("path").count()]).toEqual([false, 40]);
    await isAccessible();
    await link("Schedules").click();
    await shows("weekly", /0 8 \* \* 1.*Next run/);
    await isAccessible();
  });

  test("a server that hangs is reported, and the report ends with the outage", async () => {
    const { page, says } = await open((await served({ agents: { main: { use: echo } } })).url);
    const isReported = async () => {
      await page.clock.fastForward(1000);
      return page.getByText("The server is not answering").isVisible();
    };
    await page.clock.install();
    await page.reload();
    await says("Nothing is waiting");
    await page.route("**/v1/**", () => {});
    await until(isReported);
    await page.unrouteAll();
    await until(async () => !(await isReported()));
  });

  test("with a worker on NATS: it is listed, and its run is cancelled", async () => {
    const nats = await startNats();
    onTestFinished(() => nats.stop());
    const team = deployment({ nats: nats.fresh(), agents: { main: step({ group: "back" }) } });
    const [app, { pid }] = await Promise.all([team.front(), team.worker("back")]);
    const server = await serve(app, { port: 0 });
    onTestFinished(() => server.close());
    await app.cluster!.submit({ main: { hold: "never" } }, { runId: "r" });
    await team.started();
    const { button, shows, visit } = await open(`${server.url}/#/team`);
    await shows("Workers", `pid ${pid}`);
    await visit("runs?item=r");
    await button("Cancel").click();
    await shows("Error", "CANCELLED");
  });
}
