import { execFile } from "node:child_process";
import { createSocket } from "node:dgram";
import { once } from "node:events";
import { writeFile } from "node:fs/promises";
import { type AddressInfo, createServer } from "node:net";
import { basename, join } from "node:path";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import { NO_PERMISSIONS } from "../../protocol/plugin/placement.js";
import type { Findings, Targets } from "../guest/trials.js";
import { checkNode, nodeCommand } from "../runners/node.js";
import { Sandbox } from "./index.js";

/** `untested` means that the trial failed outside the sandbox too, and so proves nothing. */
export type Verdict = { denial: string; result: "denied" | "allowed" | "untested"; evidence?: string };

export interface Examination {
  sandbox: string | null;
  /** Why each better sandbox is not in use. */
  rejected: string[];
  /** Why a plugin with no grant would not start here. */
  refusal?: string;
  verdicts: Verdict[];
}

const TRIALS = fileURLToPath(new URL("../guest/trials.js", import.meta.url));

/** Tries each denial in a child confined as a plugin with no grant is, and again in one with full trust. */
export async function examine(dir: string): Promise<Examination> {
  const sandbox = new Sandbox();
  const file = join(dir, "secret.txt");
  const socket = process.platform === "win32" ? `\\\\.\\pipe\\${basename(dir)}` : join(dir, "doctor.sock");
  await writeFile(file, "secret");
  const tcp = createServer((client) => client.destroy()).listen(0, "127.0.0.1");
  const unix = createServer((client) => client.destroy()).listen(socket);
  const udp = createSocket("udp4").bind(0, "127.0.0.1");
  udp.on("message", (query, { port }) => {
    // With these flags in its header, a DNS query is its own answer: no such name.
    if (query.length >= 4) query.writeUInt16BE(0x8183, 2);
    udp.send(query, port, "127.0.0.1");
  });
  try {
    await Promise.all([tcp, unix, udp].map((server) => once(server, "listening")));
    const ports = { tcp: (tcp.address() as AddressInfo).port, udp: udp.address().port };
    const targets: Targets = { file, socket, pid: process.pid, ...ports };
    const attempt = async (spawn: boolean): Promise<Findings> => {
      const placement = { name: "a plugin", dir, maxMemory: 2 ** 28, permissions: { ...NO_PERMISSIONS, spawn } };
      const { file, args, cwd, env } = await nodeCommand(sandbox, placement, { folders: [], links: new Map() }, TRIALS);
      return JSON.parse((await promisify(execFile)(file, [...args, JSON.stringify(targets)], { cwd, env })).stdout);
    };
    const [trusted, confined] = await Promise.all([attempt(true), attempt(false)]);
    const verdicts = Object.entries(confined).map(([denial, evidence]): Verdict => {
      const obstacle = trusted[denial as keyof Findings];
      if (!evidence) return { denial, result: "allowed" };
      return obstacle ? { denial, result: "untested", evidence: obstacle } : { denial, result: "denied", evidence };
    });
    const { name = null, rejected } = await sandbox.detect();
    const refusal = await checkNode(sandbox, { name: "a plugin", permissions: NO_PERMISSIONS }).catch(
      ({ message }) => message,
    );
    return { sandbox: name, rejected, refusal, verdicts };
  } finally {
    for (const server of [tcp, unix, udp]) server.close();
  }
}
