import { readdirSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { project, writeFiles } from "../support.js";
import { desk } from "./desk.js";

const CSV =
  "Message;Topic\nrefund my payment;refund_card\nrefund is late;Refund_Card.\nrefund the postage;refund_post\n";
const FILE = { file: "a.csv", text: "message", label: "topic" };
const logged = (app: any, text: string) => app.logs.some((line: any) => line.msg.includes(text));

describe("examples", () => {
  test("come from CSV, JSONL and the config; a named label goes before a glob", async () => {
    const dir = project({ "a.csv": CSV, "b.jsonl": '{"text":"page not found","label":404}\n' });
    const examples = [FILE, "b.jsonl", { text: "lost parcel", label: "shipping" }];
    const routes = {
      billing: { labels: "refund_*" },
      shipping: { labels: ["refund_post", "shipping"] },
      tech: { labels: 404 },
    };
    const app = await desk({ examples, routes }, {}, dir);
    expect((await app.run("my refund is late")).details).toMatchObject({ agent: "billing", label: "refund_card" });
    expect((await app.run("refund my postage")).details).toMatchObject({ agent: "shipping", label: "refund_post" });
    expect((await app.run("page not found")).details).toMatchObject({ agent: "tech", label: "404" });
    expect((await app.run("parcel lost")).details).toMatchObject({ agent: "shipping" });
  });

  test("bad rows, labels with no route and globs with no label are logged", async () => {
    const routes = { billing: { labels: ["refund_card", "refnd_post"] } };
    const app = await desk({ examples: FILE, routes }, {}, project({ "a.csv": `${CSV}no label;\n` }));
    expect(logged(app, 'line 5: there is no text in "topic"')).toBe(true);
    expect(logged(app, 'did you mean "refund_post"?')).toBe(true);
    expect(await app.run("refund the postage")).toMatchObject({ output: "human" });
  });

  test.each([
    [{ examples: "a.csv" }, 'no column "text"'],
    [{ examples: "absent.csv" }, "there is no file"],
    [{ examples: "empty.csv" }, "holds no examples"],
    [{ examples: FILE, fallback: undefined }, 'no route takes "refund_card", "refund_post"'],
    [{ routes: { biling: {} } }, 'did you mean "billing"?'],
    [{ routes: { billing: { match: "(" } } }, "Invalid regular expression"],
    [{ routes: {} }, "at least one route"],
  ])("%j stops the start", async (router, cause) => {
    const started = desk(router, {}, project({ "a.csv": CSV, "empty.csv": "text,label\n" }));
    await expect(started).rejects.toMatchObject({ code: "INVALID_CONFIG", message: expect.stringContaining(cause) });
  });
});

describe("the cache", () => {
  const router = { examples: FILE, routes: { billing: { labels: "*" } } };
  const models = (dir: string) => readdirSync(join(dir, ".conclave")).filter((name) => name.startsWith("router-"));

  async function startIn(dir: string) {
    const app = await desk(router, {}, dir);
    return { trained: logged(app, "trained the classifier"), details: (await app.run("refund is late")).details };
  }

  test("is private, and gives the same answers without training", async () => {
    const dir = project({ "a.csv": CSV });
    const { trained, details } = await startIn(dir);
    expect(trained).toBe(true);
    expect(await startIn(dir)).toEqual({ trained: false, details });
    expect(statSync(join(dir, ".conclave")).mode & 0o777).toBe(0o700);
  });

  test("follows the examples, and keeps only the last few models", async () => {
    const dir = project();
    for (let edit = 0; edit < 5; edit++) {
      writeFiles(dir, { "a.csv": `${CSV}edit ${edit};other\n` });
      expect(await startIn(dir)).toMatchObject({ trained: true });
    }
    expect(models(dir)).toHaveLength(3);
  });

  test.each([
    ["emptied", () => ""],
    ["changed in one byte", (bytes: Buffer) => bytes.map((byte, i) => (i === bytes.length >> 1 ? ~byte : byte))],
  ])("is replaced when it has been %s", async (_, damage) => {
    const dir = project({ "a.csv": CSV });
    const first = await startIn(dir);
    const file = join(dir, ".conclave", models(dir)[0]!);
    writeFileSync(file, damage(readFileSync(file)));
    expect(await startIn(dir)).toEqual(first);
    expect(await startIn(dir)).toMatchObject({ trained: false });
  });

  test("that cannot be written costs only a warning", async () => {
    const app = await desk(router, {}, project({ "a.csv": CSV, ".conclave": "a file is in the way" }));
    expect(logged(app, "cannot cache")).toBe(true);
    expect(await app.run("refund is late")).toMatchObject({ output: "billing" });
  });
});

test("a label with few examples also learns from its name", async () => {
  const examples = [
    { text: "I want my money back", label: "refund_request" },
    { text: "Nothing has come yet", label: "lateParcel" },
  ];
  const app = await desk({ examples, routes: { billing: { labels: "refund_*" }, shipping: { labels: "late*" } } });
  expect((await app.run("a refund please")).output).toBe("billing");
  expect((await app.run("my parcel is late")).output).toBe("shipping");
});

test("a large set keeps its calibration when it gains an example, and answers as if trained from nothing", async () => {
  const routes = { billing: { labels: "*" } };
  const rows = Array.from({ length: 640 }, (_, i) => `subject${i % 10} matter${i % 23} case${i % 31},label${i % 10}\n`);
  const csv = `text,label\n${rows.join("")}`;
  const longer = { "a.csv": `${csv}the voucher expired,label3\n` };
  const dir = project({ "a.csv": csv });
  expect(logged(await desk({ examples: "a.csv", routes }, {}, dir), "calibrated")).toBe(true);

  writeFiles(dir, longer);
  const warm = await desk({ examples: "a.csv", routes }, {}, dir);
  const cold = await desk({ examples: "a.csv", routes }, {}, project(longer));
  expect([logged(warm, "calibrated"), logged(cold, "calibrated")]).toEqual([false, true]);
  const { details } = await warm.run("my voucher expired");
  expect(details).toMatchObject({ label: "label3" });
  expect(details).toEqual((await cold.run("my voucher expired")).details);
});
