// What needs neither the runtime nor a model. test/data/embeddings has the rest.
import { readdirSync, readFileSync } from "node:fs";
import { createServer, type RequestListener } from "node:http";
import type { AddressInfo } from "node:net";
import { join } from "node:path";
import { afterEach, expect, it, onTestFinished, vi } from "vitest";
import { modelFolder } from "#plugins/embeddings/hub.js";
import { project, start } from "../support.js";

const ctx = { log: { info() {} } as any, signal: new AbortController().signal };
afterEach(() => void vi.unstubAllEnvs());

async function hub(listener: RequestListener) {
  const server = createServer(listener);
  await new Promise<void>((resolve) => server.listen(0, "127.0.0.1", resolve));
  const close = () => void server.close().closeAllConnections();
  onTestFinished(close);
  const cache = project();
  vi.stubEnv("XDG_CACHE_HOME", cache);
  vi.stubEnv("HF_ENDPOINT", `http://127.0.0.1:${(server.address() as AddressInfo).port}`);
  return { close, cache };
}

it("downloads a model once, and then needs no hub", async () => {
  const { close } = await hub((request, response) => response.end(request.url));
  const folder = await modelFolder("acme/mini", undefined, ctx);
  expect(readFileSync(join(folder, "onnx/model.onnx"), "utf8")).toBe("/acme/mini/resolve/main/onnx/model.onnx");
  close();
  expect(await modelFolder("acme/mini", undefined, ctx)).toBe(folder);
  await expect(modelFolder("acme/other", undefined, ctx)).rejects.toThrow(/cannot download "acme\/other".*a folder/);
});

it("keeps nothing of weights whose download was cut off", async () => {
  const { cache } = await hub((request, response) => {
    if (!request.url?.endsWith(".onnx")) return void response.end("{}");
    response.writeHead(200, { "content-length": 1000 }).write("half", () => response.destroy());
  });
  await expect(modelFolder("acme/mini", undefined, ctx)).rejects.toMatchObject({ code: "UNAVAILABLE" });
  expect(readdirSync(cache, { recursive: true }).filter((name) => name.includes("model.onnx"))).toEqual([]);
});

it("names the file that the hub lacks", async () => {
  await hub((request, response) => response.writeHead(request.url?.endsWith(".onnx") ? 404 : 200).end("{}"));
  await expect(modelFolder("acme/mini", undefined, ctx)).rejects.toThrow('no onnx/model.onnx for "acme/mini"');
});

const withModel = (model: string) =>
  start({ plugins: { mini: { use: "local-embeddings", config: { model } } } }, { dir: project() });

it("says how to install the runtime, before it downloads anything", async () => {
  await hub(() => expect.unreachable());
  const app = await withModel("acme/mini");
  const result: any = await app.run({ embed: ["hello"] }, { agent: "mini" });
  expect(result.error.message).toContain("npm install --ignore-scripts onnxruntime-node");
});

it("refuses a folder that does not exist", async () => {
  await expect(withModel("./models/mini")).rejects.toThrow("neither a folder nor a hub name");
});
