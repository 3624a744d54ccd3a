// The official MCP conformance suite, against both sides. `.ci/steps/mcp` installs it.
import { execFile } from "node:child_process";
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import { type Context, definePlugin, filePart } from "conclave-agents";
import { expect, test } from "vitest";
import { z } from "zod";
import { served } from "../../server/support.js";
import { project } from "../../support.js";

const { MCP_SUITE = "", MCP_SUITE_NODE = process.execPath } = process.env;
const here = (path: string) => fileURLToPath(new URL(path, import.meta.url));

type Check = { id: string; status: string; errorMessage?: string };

/** Runs the suite, and gives the checks of each scenario. Its exit code would also count those that are out of scope. */
async function suite(...args: string[]): Promise<Record<string, Check[]>> {
  const out = project();
  const command = ["--import", here("loopback.mjs"), MCP_SUITE, ...args, "--output-dir", out];
  const { stderr } = await promisify(execFile)(MCP_SUITE_NODE, command).catch((error) => error);
  const folders = readdirSync(out);
  expect(folders, stderr).not.toEqual([]);
  const scenarioOf = (folder: string) => folder.replace(/^server-|-\d{4}-\d\d-\d\dT.*/g, "");
  return Object.fromEntries(
    folders.map((folder) => [scenarioOf(folder), JSON.parse(readFileSync(join(out, folder, "checks.json"), "utf8"))]),
  );
}

function expectPass(scenario: string, checks: Check[] = []): void {
  expect
    .soft(
      checks.filter(({ status }) => status === "FAILURE"),
      scenario,
    )
    .toEqual([]);
  expect
    .soft(
      checks.map(({ status }) => status),
      scenario,
    )
    .toContain("SUCCESS");
}

const tool = (execute: (input: unknown, ctx: Context) => unknown, input: z.ZodType = z.object({})) => ({
  use: definePlugin({ input, execute }),
  expose: true,
});
const image = filePart("iVBORw0KGgo=", "image/png");
const file = filePart(Buffer.from("{}"), "application/json", "data.json");
const Address = z.object({ street: z.string(), city: z.string() }).meta({ id: "address" });

/** The tools that the suite asks for by name, as ordinary agents. */
const agents = {
  test_simple_text: tool(() => "Hello"),
  test_image_content: tool(() => ({ parts: [image] })),
  test_audio_content: tool(() => ({ parts: [filePart("UklGRg==", "audio/wav")] })),
  test_embedded_resource: tool(() => ({ parts: [file] })),
  test_multiple_content_types: tool(() => ({ parts: [{ type: "text", text: "Both" }, image, file] })),
  test_error_handling: tool(() => Promise.reject(new Error("out of stock"))),
  test_tool_with_progress: tool(async (_, ctx) => {
    for (const word of ["one", "two", "three"]) await ctx.write(word);
    return "done";
  }),
  json_schema_2020_12_tool: tool(() => "ok", z.strictObject({ name: z.string(), address: Address })),
};

/** What docs/http.md lists as out of scope. Any other scenario must pass. */
const OUT_OF_SCOPE = /resources-|prompts-|completion|logging|sampling|elicitation|sse-polling/;

test.runIf(MCP_SUITE)("the server passes each scenario that is in scope", async () => {
  const { url } = await served({ entry: "test_simple_text", agents });
  const results = await suite("server", "--url", `${url}/mcp`, "--suite", "all");
  const inScope = Object.entries(results).filter(([scenario]) => !OUT_OF_SCOPE.test(scenario));
  for (const [scenario, checks] of inScope) expectPass(scenario, checks);
  expect(inScope).toHaveLength(13);
});

test.runIf(MCP_SUITE).each(["initialize", "tools_call", "sse-retry"])("the client passes %s", async (scenario) => {
  const results = await suite("client", "--command", `node ${here("client.mjs")}`, "--scenario", scenario);
  // Reconnecting too early is a fault, but on a busy machine any client may be late.
  const checks = results[scenario]?.filter(({ errorMessage }) => !errorMessage?.includes("reconnected very late"));
  expectPass(scenario, checks);
});
