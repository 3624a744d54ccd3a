import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";
import axe from "axe-core";
import { type Browser, chromium, type Page } from "playwright-core";
import { afterAll, beforeAll, expect, onTestFinished } from "vitest";

export const executablePath = (process.env.PATH ?? "")
  .split(delimiter)
  .flatMap((dir) => ["chromium", "chromium-browser", "google-chrome"].map((name) => join(dir, name)))
  .find(existsSync);

let browser: Browser;

/** One browser for all the tests of the suite that calls this. */
export function shareBrowser(): void {
  beforeAll(async () => {
    browser = await chromium.launch({ executablePath });
  });
  afterAll(() => browser.close());
}

/** Fails the test if the page throws, breaks its content security policy, or asks anything of another server. */
export async function open(url: string, options: Parameters<Browser["newPage"]>[0] = {}) {
  const page = await browser.newPage(options);
  const faults: unknown[] = [];
  page.on("pageerror", (error) => faults.push(error));
  page.on("console", (line) => /Content Security Policy|Trusted/.test(line.text()) && faults.push(line.text()));
  page.on("request", (request) => request.url().startsWith(new URL(url).origin) || faults.push(request.url()));
  onTestFinished(async () => {
    await page.close();
    expect(faults).toEqual([]);
  });
  await page.goto(url);
  const region = (name: string) => page.getByRole("region", { name, exact: true });
  return {
    page,
    region,
    button: (name: string) => page.getByRole("button", { name, exact: true }),
    link: (name: string | RegExp) => page.getByRole("link", { name }),
    shows: (name: string, text: string | RegExp) => region(name).filter({ hasText: text }).first().waitFor(),
    says: (text: string | RegExp) => page.getByText(text).first().waitFor(),
    visit: (hash: string) => page.goto(`${new URL(url).origin}/#/${hash}`),
    isAccessible: () => isAccessible(page),
  };
}

export const blankPage = () => browser.newPage();

/** Checks the page with axe-core, in light and in dark. */
async function isAccessible(page: Page): Promise<void> {
  await page.evaluate(`window.axe ?? (() => { ${axe.source} })(); 0`);
  for (const [colorScheme, rules] of [
    ["light", {}],
    ["dark", { runOnly: ["color-contrast"] }],
  ] as const) {
    await page.emulateMedia({ colorScheme });
    const run = `axe.run(${JSON.stringify({ ...rules, preload: false, resultTypes: ["violations"] })})`;
    const violations = await page.evaluate<axe.Result[]>(`${run}.then(({ violations }) => violations)`);
    const serious = violations.filter(({ impact }) => impact === "serious" || impact === "critical");
    expect(serious.map(({ id, nodes }) => [id, nodes[0]?.html])).toEqual([]);
  }
}
