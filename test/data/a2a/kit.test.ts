import { execFile } from "node:child_process";
import { setTimeout as sleep } from "node:timers/promises";
import { type Context, filePart } from "conclave-agents";
import { expect, test } from "vitest";
import { served } from "../../server/support.js";

const { A2A_PYTHON: python = "", A2A_KIT: kit = "" } = process.env;

/** The kit skips a test whose setup fails, so the passes are counted too. */
const EXPECTED = { passed: 78, failed: [] };

/** The agent that the kit's scenarios describe. They choose by the message's id, with which the run's id begins. */
async function scenarios(_: unknown, ctx: Context) {
  const is = (name: string) => ctx.runId.includes(name);
  if (is("input-required")) {
    while (String(await ctx.question({ text: "Go on" })).startsWith("TCK history message"));
  }
  if (is("message-response")) {
    ctx.setDetails({ a2aReply: "message" });
    return "Direct message response";
  }
  if (is("resubscribe")) await sleep(4000);
  if (is("artifact-text")) return "Generated text content";
  if (is("artifact-data")) return { key: "value", count: 42 };
  const file = { type: "file", mediaType: "text/plain", name: "output.txt" };
  if (is("artifact-file-url")) return { parts: [{ ...file, url: "https://example.com/output.txt" }] };
  if (is("artifact-file")) return { parts: [filePart(Buffer.from("text"), file.mediaType, file.name)] };
  return "Hello from TCK";
}

test.runIf(python && kit)("the mandatory JSON-RPC tests of the compatibility kit", { timeout: 300_000 }, async () => {
  const { url } = await served({ agents: { main: { use: scenarios } } });
  const args = [
    "-m",
    "pytest",
    "tests/compatibility",
    "-p",
    "kit_plugin",
    "-m",
    "must",
    "-k",
    "not grpc and not http_json",
  ];
  const options = ["--sut-host", url, "--transport", "jsonrpc", "-q", "-rfEs", "--tb=line"];
  const env = { ...process.env, PYTHONPATH: `${import.meta.dirname}:${kit}`, PYTHONDONTWRITEBYTECODE: "1" };
  const report = await new Promise<string>((resolve) =>
    execFile(python, [...args, ...options], { cwd: kit, env }, (_, stdout, stderr) => resolve(stdout + stderr)),
  );
  console.log(report);
  const failed = [...report.matchAll(/^(?:FAILED|ERROR) \S+::(\S+)/gm)].map(([, name]) => name);
  expect({ passed: Number(/(\d+) passed/.exec(report)?.[1]), failed }).toEqual(EXPECTED);
});
