import { mkdtemp, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import type { Command } from "commander";
import type { Examination, Verdict } from "../../workers/sandbox/examine.js";
import { asJson, printable, printLine } from "../print.js";

const LABELS: Record<string, string> = {
  read: "read a file",
  write: "write a file",
  spawn: "start a program",
  thread: "start a thread",
  addon: "load a native addon",
  tcp: "connect by TCP",
  udp: "send by UDP",
  dns: "ask a DNS server",
  unix: "connect to a Unix socket",
  env: "see the host's environment",
  signal: "signal the host",
  call: "call another plugin",
};

export function register(program: Command): void {
  program
    .command("doctor")
    .description("try each denial in a real sandbox, and say what holds on this host")
    .option("--json", "print the findings as JSON")
    .action(async ({ json }: { json?: boolean }) => {
      const { examine } = await import("../../workers/sandbox/examine.js");
      const dir = await mkdtemp(join(tmpdir(), "conclave-doctor-"));
      try {
        const found = await examine(dir);
        found.verdicts.push(await tryCall(dir));
        const ok = found.verdicts.every(({ result }) => result === "denied");
        const host = { node: process.versions.node, platform: process.platform };
        await printLine(json ? asJson({ ok, ...host, ...found }) : printable(render(found, ok)));
        if (!ok) process.exitCode = 1;
      } finally {
        await rm(dir, { recursive: true, force: true });
      }
    });
}

/**
 * Tests a grant that the orchestrator enforces, which needs a whole app. `network` lets the plugin start on any host.
 */
async function tryCall(dir: string): Promise<Verdict> {
  const { createConclave } = await import("../../index.js");
  await writeFile(join(dir, "caller.mjs"), 'export default (_, ctx) => ctx.request("other");');
  const plugins = { main: { use: "./caller.mjs", permissions: { network: true } }, other: { use: () => "reached" } };
  const app = await createConclave({ plugins }, { dir, logLevel: "silent" });
  const result = await app.run(null).finally(() => app.close());
  if (result.ok) return { denial: "call", result: "allowed" };
  const { code, message } = result.error;
  return code === "PERMISSION_DENIED"
    ? { denial: "call", result: "denied", evidence: code }
    : { denial: "call", result: "untested", evidence: message };
}

function render({ sandbox, rejected, refusal, verdicts }: Examination, ok: boolean): string {
  const row = ({ denial, result, evidence = "" }: Verdict) =>
    `  ${LABELS[denial]?.padEnd(28)}${(result === "denied" ? result : result.toUpperCase()).padEnd(10)}${evidence}`.trimEnd();
  return [
    `Node ${process.versions.node} on ${process.platform}, with ${sandbox ?? "no sandbox of the operating system"}`,
    ...rejected.map((reason) => `  (${reason})`),
    "",
    "A process plugin with no grant tries to:",
    ...verdicts.map(row),
    "",
    refusal ? `Such a plugin does not start: ${refusal}.` : ok ? "Every denial holds." : "Not every denial holds.",
  ].join("\n");
}
