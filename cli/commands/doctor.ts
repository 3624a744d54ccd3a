import { once } from "node:events";
import { mkdtemp, rm, writeFile } from "node:fs/promises";
import { type AddressInfo, createServer } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import type { Command } from "commander";
import type { Permissions } from "../../config/schema.js";
import type { Examination, Verdict } from "../../workers/runners/examine.js";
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
  unlisted: "reach an unlisted host",
  wildcard: "reach loopback by wildcard",
  chmod: "change a file's mode",
  ptrace: "trace a process",
  io_uring: "use io_uring",
  namespace: "make a namespace",
  call: "call another plugin",
};

export function register(program: Command): void {
  program
    .command("doctor")
    .description("try each denial in a real sandbox, and say what holds on this host")
    .option("--json", "print the findings as JSON")
    .action(async ({ json }: { json?: boolean }) => {
      const { examine } = await import("../../workers/runners/examine.js");
      const dir = await mkdtemp(join(tmpdir(), "conclave-doctor-"));
      try {
        const found = await examine(dir);
        if (!found.refusal) found.verdicts.push(await tryList(dir));
        found.verdicts.push(await tryCall(dir));
        const ok = [...found.verdicts, ...found.native.verdicts].every(({ result }) => result === "denied");
        const host = { node: process.versions.node, platform: process.platform };
        await printLine(json ? asJson({ ok, ...host, ...found }) : printable(render(found, ok)));
        if (!ok) process.exitCode = 1;
      } finally {
        await rm(dir, { recursive: true, force: true });
      }
    });
}

/** Tests a grant that the orchestrator enforces. `network` lets the plugin start on any host. */
function tryCall(dir: string): Promise<Verdict> {
  return tryInApp("call", dir, 'export default (_, ctx) => ctx.request("other");', { network: true }, /"other"/);
}

/** The plugin reaches the listed one of two loopback servers, and then tries the other. */
async function tryList(dir: string): Promise<Verdict> {
  const servers = [0, 1].map(() => createServer((client) => client.destroy()).listen(0, "127.0.0.1"));
  try {
    await Promise.all(servers.map((server) => once(server, "listening")));
    const [listed, other] = servers.map((server) => (server.address() as AddressInfo).port);
    const code = `import { once } from "node:events"; import { connect } from "node:net";
      export default async () => { for (const port of [${listed}, ${other}]) await once(connect(port, "127.0.0.1"), "connect"); };`;
    return await tryInApp("unlisted", dir, code, { network: [`127.0.0.1:${listed}`] }, new RegExp(`:${other};`));
  } finally {
    for (const server of servers) server.close();
  }
}

async function tryInApp(
  denial: string,
  dir: string,
  code: string,
  permissions: Permissions,
  expected: RegExp,
): Promise<Verdict> {
  const { createConclave } = await import("../../index.js");
  await writeFile(join(dir, `${denial}.mjs`), code);
  const plugins = { main: { use: `./${denial}.mjs`, permissions }, other: { use: () => "reached" } };
  const app = await createConclave({ plugins }, { dir, logLevel: "silent" });
  const result = await app.run(null).finally(() => app.close());
  if (result.ok) return { denial, result: "allowed" };
  const { error } = result;
  return error.code === "PERMISSION_DENIED" && expected.test(error.message)
    ? { denial, result: "denied", evidence: error.code }
    : { denial, result: "untested", evidence: error.message };
}

function render({ sandbox, rejected, refusal, verdicts, native }: Examination, ok: boolean): string {
  const row = ({ denial, result, evidence = "" }: Verdict) =>
    `  ${LABELS[denial]?.padEnd(28)}${(result === "denied" ? result : result.toUpperCase()).padEnd(10)}${evidence}`.trimEnd();
  return [
    `Node ${process.versions.node} on ${process.platform}, with ${sandbox ?? "no sandbox of the operating system"}`,
    ...rejected.map((reason) => `  (${reason})`),
    "",
    "A process plugin tries to:",
    ...verdicts.map(row),
    "",
    ...(native.verdicts.length ? ["A command or a native addon tries to:", ...native.verdicts.map(row), ""] : []),
    ...(native.refusal
      ? [
          `A command ${native.verdicts.length ? "with a list of hosts" : "or a native addon"} does not start: ${native.refusal}.`,
          "",
        ]
      : []),
    refusal
      ? `A plugin with no grant does not start: ${refusal}.`
      : ok
        ? "Every denial holds."
        : "Not every denial holds.",
  ].join("\n");
}
