// Times the console's screens on a SQLite store of generated runs: node scripts/bench-console.mjs CHROMIUM [runs]
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { chromium } from "playwright-core";
import { createConclave } from "../dist/index.js";
import { serve } from "../dist/server/index.js";
import { fillWithRuns } from "./generated-runs.mjs";

const [executablePath, runs = 200_000] = process.argv.slice(2);
/** Each address, with what is on the page once its data has come. */
const SCREENS = {
  inbox: ".item",
  conversations: ".item",
  "conversations?conversation=c1&user=u1": ".bubble",
  runs: ".run-row",
  "runs?words=w1+w2": ".run-row",
  "runs?status=failed": ".run-row",
  "runs?item=r7": ".waterfall",
  overview: ".plot",
  team: ".node",
  schedules: ".empty",
  try: "option",
};

/** Runs in the page. It starts from an address that has no screen, so that nothing of the last one is left. */
async function timeScreen([address, selector]) {
  const until = (isReady) =>
    new Promise((resolve) => {
      const observer = new MutationObserver(() => isReady() && resolve(observer.disconnect()));
      observer.observe(document.body, { childList: true, subtree: true });
    });
  location.hash = "#/none";
  await until(() => document.querySelector("h1")?.textContent === "Page not found");
  const start = performance.now();
  location.hash = `#/${address}`;
  await until(() => document.querySelector(selector));
  await new Promise(requestAnimationFrame);
  return performance.now() - start;
}

const dir = mkdtempSync(join(tmpdir(), "conclave-console-"));
const agents = { main: { mode: "pipeline", stages: ["pay"] }, pay: { use: () => 1, approval: true } };
const app = await createConclave({ store: "sqlite", agents }, { dir });
const [server, browser] = await Promise.all([serve(app, { port: 0 }), chromium.launch({ executablePath })]);
try {
  await fillWithRuns(await app.store(), Number(runs));
  for (let n = 0; n < 200; n++) await app.run("a refund", { user: `u${n}`, conversation: `c${n}` });
  await app.runs.totals();
  const page = await browser.newPage();
  await page.goto(server.url);
  await page.waitForSelector(".item");
  for (const screen of Object.entries(SCREENS)) {
    const times = [];
    for (let round = 0; round < 5; round++) times.push(await page.evaluate(timeScreen, screen));
    console.log(`${screen[0].padEnd(40)} median ${times.sort((a, b) => a - b)[2].toFixed(0)} ms`);
  }
} finally {
  await browser.close();
  await server.close();
  rmSync(dir, { recursive: true });
}
