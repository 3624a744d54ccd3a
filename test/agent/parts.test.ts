import { filePart, fromLanguageModel } from "conclave-agents";
import OpenAI from "openai";
import { describe, expect, test } from "vitest";
import { type Handler, refuse, say, startProvider, toolCalls } from "../models/server.js";
import { cli, project, spawnCli, start } from "../support.js";
import { calling, startScripted } from "./helpers.js";

const PNG = Buffer.concat([Buffer.from("89504e470d0a1a0a", "hex"), Buffer.alloc(300_000, 7)]);
const image = filePart(PNG, "image/png", "shot.png");
const pdf = filePart(Buffer.from("%PDF-1.7"), "application/pdf", "bill.pdf");
const text = (text: string) => ({ type: "text", text });
const message = { parts: [text("my bill is wrong"), image] };
const imageUrl = { type: "image_url", image_url: { url: `data:image/png;base64,${image.data}` } };
const PLACEHOLDER = '[image "shot.png" (image/png), not shown]';
const conversation = "c";

async function startWith(handlers: Handler[], { config = {}, main = {}, plugins = {}, rest = {} } = {}) {
  const { baseUrl, requests } = await startProvider(...handlers);
  const llm = { use: "openai-compatible", config: { baseUrl, model: "m", ...config } };
  const app = await start({ plugins: { llm, ...plugins }, agents: { main: { model: "llm", ...main } }, ...rest });
  return { app, sent: (index: number) => requests[index]!.body.messages.map(({ content }: any) => content), requests };
}

test("an image reaches the provider as an image, in its turn and the next", async () => {
  const { app, sent } = await startWith([say("I see it.")]);
  await app.run(message, { conversation });
  await app.run("and now?", { conversation });
  expect(sent(1)).toEqual([[text("my bill is wrong"), imageUrl], "I see it.", "and now?"]);
});

test("a tool's image follows the results, whole, and does not push out its caption", async () => {
  const plugins = { shot: { use: () => ({ parts: [image, text("the login page")] }) }, now: { use: () => "noon" } };
  const calls = say({ tool_calls: toolCalls(["shot", {}], ["now", {}]) }, "tool_calls");
  const { app, sent } = await startWith([calls, say("ok")], { main: { tools: ["shot", "now"] }, plugins });
  await app.run("look");
  expect(sent(1).slice(2)).toEqual([
    expect.stringMatching(/^\[image.*\nthe login page$/),
    "noon",
    [text(expect.stringContaining("shot")), imageUrl],
  ]);
});

describe("a model that takes no images gets a placeholder", () => {
  const expected = [`my bill is wrong\n${PLACEHOLDER}`];

  test.each([
    [400, "Invalid content type. image_url is only supported by certain models."],
    [500, "image input is not supported - hint: if this is unexpected, you may need to provide the mmproj"],
    [400, "messages[0].content must be a string"],
  ])("after its server says %i %s", async (status, said) => {
    const { app, sent } = await startWith([refuse(status, said), say("ok")]);
    expect(await app.run(message)).toMatchObject({ output: "ok" });
    await app.run(message);
    expect([sent(1), sent(2)[0][1]]).toEqual([expected, imageUrl]);
  });

  test("with files: false", async () => {
    const { app, sent } = await startWith([say("ok")], { config: { files: false } });
    await app.run(message);
    expect(sent(0)).toEqual(expected);
  });

  test("if it is a plugin that reads only content", async () => {
    const { app, said } = await startScripted(["ok"]);
    await app.run(message);
    expect(said(0)).toEqual(expected);
  });
});

test("a file that the provider has no form for costs none of the others, and a text file goes as text", async () => {
  const { app, sent } = await startWith([say("ok")]);
  const csv = filePart(Buffer.from("\ufeffcafé,3"), "text/csv", "a.csv");
  await app.run({ parts: [filePart(PNG, "application/zip"), csv, image, pdf] });
  const file = { filename: "bill.pdf", file_data: `data:application/pdf;base64,${pdf.data}` };
  const words = '[file (application/zip), not shown]\n[file "a.csv"]\ncafé,3\n[end of file]';
  expect(sent(0)).toEqual([[text(words), imageUrl, { type: "file", file }]]);
});

test("a server is given a URL to fetch only if the config says so, and never one from a tool", async () => {
  const linked = { parts: [{ type: "image", mediaType: "image/png", url: "https://example.com/a.png" }] };
  const closed = await startWith([say("ok")]);
  await closed.app.run(linked);
  expect(closed.sent(0)).toEqual(["[image (image/png), not shown]"]);
  const calls = say({ tool_calls: toolCalls(["link", {}]) }, "tool_calls");
  const settings = { config: { files: "urls" }, main: { tools: ["link"] }, plugins: { link: { use: () => linked } } };
  const { app, sent } = await startWith([calls, say("ok")], settings);
  await app.run(linked);
  expect(sent(1)[0]).toEqual([{ type: "image_url", image_url: { url: "https://example.com/a.png" } }]);
  expect(sent(1).slice(2)).toEqual([expect.stringContaining("not shown] https://example.com/a.png")]);
});

test("a provider of the AI SDK's version 4 gets its own form of a file", async () => {
  let prompt: any;
  const doGenerate = async (options: any) => {
    prompt = options.prompt;
    return { content: [text("ok")], finishReason: { unified: "stop" } };
  };
  const llm = { use: fromLanguageModel({ specificationVersion: "v4", modelId: "m", doGenerate, doStream: null }) };
  await (await start({ plugins: { llm }, agents: { main: { model: "llm" } } })).run(message);
  expect(prompt[0].content[1].data).toEqual({ type: "data", data: image.data });
});

test("a faulty file is refused with its reason, and other JSON with a parts key is data", async () => {
  const { app, said } = await startScripted(["ok"]);
  const { error }: any = await app.run({ parts: [{ ...image, data: imageUrl.image_url.url }] });
  expect(error).toMatchObject({
    code: "INVALID_INPUT",
    message: expect.stringContaining("parts.0.data must be base64"),
  });
  const latin = await app.run({ parts: [filePart(Buffer.from("café,3", "latin1"), "text/csv", "a.csv")] });
  expect(latin).toMatchObject({ error: { message: expect.stringContaining("not UTF-8; save a.csv") } });
  await app.run({ parts: [{ type: "bolt" }] });
  expect(said(0)).toEqual(['{"parts":[{"type":"bolt"}]}']);
});

test("images pass through a router and a handoff, and into a debate's later rounds", async () => {
  const agents = {
    shipping: { model: "llm" },
    desk: { mode: "router", routes: { main: { match: ["bill"] }, shipping: { match: ["parcel"] } } },
    panel: { mode: "debate", members: ["shipping", "shipping"] },
  };
  const script = ["Which?", calling(["hand_off", { to: "shipping" }]), "Both.", "A", "B", "A", "A"];
  const { app, requests } = await startScripted(script, { handoffs: ["shipping"] }, {}, agents);
  await app.run(message, { agent: "desk", conversation });
  await app.run({ parts: [pdf] }, { agent: "desk", conversation });
  expect(requests[2].messages.map(({ parts }: any) => parts)).toEqual([message.parts, undefined, [pdf]]);
  await app.run(message, { agent: "panel" });
  const [{ content, parts }] = requests[5].messages;
  expect([content.length < 1000, parts.at(-1)]).toEqual([true, image]);
});

test("the oldest of many large images become placeholders, and the words stay", async () => {
  const { app, requests } = await startScripted(["1", "2", "3"]);
  for (const fill of [1, 2, 3]) {
    await app.run(
      { parts: [text(`photo ${fill}`), filePart(Buffer.alloc(4e6, fill), "image/jpeg")] },
      { conversation },
    );
  }
  const asked = requests[2].messages.filter(({ role }: any) => role === "user");
  expect(asked.map(({ content, parts }: any) => [content.slice(0, 7), parts?.length])).toEqual([
    ["photo 1", undefined],
    ["photo 2", 2],
    ["photo 3", 2],
  ]);
});

test("redact hides what is in captions and text files, in the prompt and the record, and leaves an image whole", async () => {
  const hide = { use: "redact", config: { patterns: ["email", { match: "BwcH" }] } };
  const { app, sent } = await startWith([say("ok")], {
    plugins: { hide },
    rest: { middleware: ["hide"], record: true },
  });
  const parts: any = [text("ann@example.com"), filePart(Buffer.from("bob@example.com"), "text/plain"), image];
  const { runId } = await app.run({ parts }, { history: [{ role: "user", content: "earlier", parts }] });
  expect(sent(0).map((content: any) => content[1])).toEqual([imageUrl, imageUrl]);
  const seen = JSON.stringify([sent(0), await app.runs.get(runId), await app.runs.trace(runId)]);
  expect([seen.includes("@example.com"), seen.includes(parts[1].data)]).toEqual([false, false]);
});

describe("from outside", () => {
  async function prepare() {
    const { baseUrl, requests } = await startProvider(say("ok"));
    const config = `plugins: { llm: { use: openai-compatible, config: { baseUrl: "${baseUrl}", model: m } } }
agents: { main: { model: llm, expose: true } }`;
    const cwd = project({ "conclave.yaml": config, "my shot.PNG": PNG, "app.ts": "let a;", empty: "" });
    return { cwd, sent: (index: number) => requests[index]!.body.messages.map(({ content }: any) => content) };
  }

  test("run --attach sends files, and names one that it cannot", async () => {
    const { cwd, sent } = await prepare();
    const run = (...args: string[]) => cli(["run", ...args], { cwd });
    expect(await run("why?", "--attach", "app.ts", "--attach", "my shot.PNG")).toMatchObject({ stdout: "ok\n" });
    expect(sent(0)).toEqual([[text('why?\n[file "app.ts"]\nlet a;\n[end of file]'), imageUrl]]);
    expect((await run("--attach", "empty")).stderr).toContain("cannot attach empty: it is empty");
    expect((await run("--attach", "gone.png")).stderr).toContain("cannot attach gone.png");
  });

  test("an OpenAI client sends images in its message and its history, and a REST client sends parts", async () => {
    const { cwd, sent } = await prepare();
    const [url] = await spawnCli(["serve", "--port", "0"], { cwd }).printed(/http:\/\/127\.0\.0\.1:\d+/);
    const content: any = [text("this one"), imageUrl];
    await new OpenAI({ baseURL: `${url}/v1`, apiKey: "none" }).chat.completions.create({
      model: "main",
      messages: [
        { role: "user", content },
        { role: "assistant", content: "And?" },
        { role: "user", content },
      ],
    });
    expect(sent(0)).toEqual([content, "And?", content]);
    const headers = { "content-type": "application/json" };
    await fetch(`${url}/v1/runs`, { method: "POST", headers, body: JSON.stringify({ agent: "main", input: message }) });
    expect(sent(1)).toEqual([[text("my bill is wrong"), imageUrl]]);
  });
});
