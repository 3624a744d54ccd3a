import { existsSync } from "node:fs";
import { chromium } from "playwright-core";
import { expect, onTestFinished, test } from "vitest";
import { project } from "../support.js";
import { evaluate, inline, jsonl, read } from "./support.js";

const executablePath = [process.env.CHROMIUM, "/usr/bin/chromium", chromium.executablePath()].find(
  (path) => path && existsSync(path),
);

test("the report lists every row, leads from a confusion to its messages, and fits a phone", async ({ skip }) => {
  skip(!executablePath, "Chromium is not installed");
  const team = "the team that handles the very longest of all the names in this whole company, uncut";
  const rows = (length: number, text: string, label: string) => Array.from({ length }, () => ({ text, label, team }));
  const dir = project({
    "conclave.yaml": `agents:
      main: { mode: router, routes: { billing: { match: [refund] }, shipping: { match: [parcel] } } }
      billing: ${inline("desk")}
      shipping: ${inline("desk")}`,
    "desk.mjs": "export default () => 1",
    rows: jsonl([
      ...rows(130, "refund", "shipping"),
      ...rows(3, "parcel </script><h1>", "billing"),
      ...rows(7, "parcel", "shipping"),
    ]),
  });
  await evaluate(dir, "--field text --expect label --by team --report page.html");
  const browser = await chromium.launch({ executablePath });
  onTestFinished(() => browser.close());
  const page = await browser.newPage({ viewport: { width: 390, height: 800 } });
  await page.setContent(read(dir, "page.html"));

  expect(await page.textContent("#count")).toBe("100 of 133 matching rows");
  await page.selectOption("#outcome", "");
  await page.click("#more");
  expect(await page.locator("#rows tr").count()).toBe(140);
  await page.click('button[data-got="shipping"]');
  expect(await page.locator('#rows [data-label="Input"]').allTextContents()).toEqual(
    Array(3).fill("parcel </script><h1>"),
  );

  expect(
    await page.$$eval("html, figure", (all) => all.filter((each) => each.scrollWidth > each.clientWidth).length),
  ).toBe(0);
  const words = await page.locator("svg:visible g text:not(.amount)").allTextContents();
  expect(words.join("")).toContain(team);
});
