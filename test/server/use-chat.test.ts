import { spawn } from "node:child_process";
import { once } from "node:events";
import { cpSync, mkdirSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { ConclaveError, type Context } from "conclave-agents";
import { build } from "esbuild";
import { type Browser, chromium } from "playwright-core";
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { executablePath } from "../chromium.js";
import { project, ROOT, until } from "../support.js";
import { served } from "./support.js";

describe.skipIf(!executablePath)("useChat in a browser (needs Chromium)", () => {
  let browser: Browser;
  let script: string;
  beforeAll(async () => {
    const entryPoints = [join(ROOT, "test/server/use-chat-page.jsx")];
    script = (await build({ entryPoints, bundle: true, write: false, jsx: "automatic" })).outputFiles[0]!.text;
    browser = await chromium.launch({ executablePath });
  });
  afterAll(() => browser.close());

  async function chat(config: object) {
    const { url } = await served({ record: true, ...config });
    const page = await browser.newPage();
    onTestFinished(() => page.close());
    await page.route("**/page", (route) => route.fulfill({ contentType: "text/html", body: "<main></main>" }));
    await page.goto(`${url}/page`);
    await page.addScriptTag({ content: script });
    const state = (status: string, count: number) =>
      until(async () => {
        const now = JSON.parse((await page.textContent("output"))!);
        return now.status === status && now.shown.length === count && now;
      });
    const send = async (text: string) => {
      await page.fill("[name=text]", text);
      await page.click("text=Send");
    };
    return { page, state, send };
  }

  test("takes an attachment, asks a question, and takes the next message as its answer", async () => {
    const main = async ({ parts }: any, ctx: Context) => {
      const order = await ctx.question({ text: "Which order?" });
      return `${parts.find(({ name }: any) => name).name} is for ${order}`;
    };
    const { page, state, send } = await chat({ agents: { main } });
    await page.setInputFiles("[name=files]", { name: "box.png", mimeType: "image/png", buffer: Buffer.from("png") });
    await send("It came broken");
    expect((await state("ready", 2)).shown[1]).toBe("Which order? data-question");
    await page.setInputFiles("[name=files]", []);
    await send("A-1");
    expect((await state("ready", 4)).shown[3]).toBe("box.png is for A-1");
  });

  test("trying a failed message again does not pay again", async () => {
    let [paid, outages] = [0, 1];
    const main = async (_: unknown, ctx: Context) => {
      await ctx.request("pay");
      if (outages-- > 0) throw new ConclaveError("UNAVAILABLE", "the model is away");
      return "Refunded";
    };
    const { page, state, send } = await chat({ plugins: { pay: () => ++paid }, agents: { main } });
    await send("refund");
    expect((await state("error", 1)).error).toContain("the model is away");
    await page.click("text=Again");
    expect([(await state("ready", 2)).shown[1], paid]).toEqual(["Refunded", 1]);
  });

  test("the support example's page holds a conversation, and keeps it through a reload", async () => {
    const dir = project({ "package.json": '{ "type": "module" }' });
    cpSync(join(ROOT, "examples/support"), dir, { recursive: true, filter: (file) => !file.endsWith(".conclave") });
    mkdirSync(join(dir, "node_modules"));
    symlinkSync(ROOT, join(dir, "node_modules/conclave-agents"));
    const child = spawn(process.execPath, ["chat/serve.mjs"], { cwd: dir, stdio: ["ignore", "pipe", "inherit"] });
    onTestFinished(() => void child.kill());
    const [printed] = await once(child.stdout, "data");
    const page = await browser.newPage({ viewport: { width: 390, height: 600 } });
    onTestFinished(() => page.close());
    await page.goto(/http\S+/.exec(String(printed))![0]);
    await page.fill("input", "/track <b>A-1042</b>");
    await page.click("button");
    await page.waitForSelector(".assistant");
    await page.reload();
    expect(await page.textContent(".assistant")).toContain("A-1042");
    expect(await page.textContent(".user")).toBe("/track <b>A-1042</b>");
  });
});
