import { createSocket } from "node:dgram";
import { once } from "node:events";
import { writeFile } from "node:fs/promises";
import { type AddressInfo, createServer } from "node:net";
import { basename, join } from "node:path";
import { text } from "node:stream/consumers";
import { logOf } from "../../protocol/plugin/log.js";
import { NO_PERMISSIONS, type Permissions } from "../../protocol/plugin/placement.js";
import type { Findings, Targets, Trial } from "../guest/trials.js";
import { Sandbox } from "../sandbox/index.js";
import { HostList, Refusal } from "../sandbox/network/hosts.js";
import { outputOf } from "../sandbox/start.js";
import { removeHome } from "./home.js";
import { built, checkNode, GUEST_NEEDS, nodeCommand } from "./node.js";
import { Programs } from "./programs.js";

/** `untested` means that the trial failed outside the sandbox too, and so proves nothing. */
export type Verdict = { denial: string; result: "denied" | "allowed" | "untested"; evidence?: string };

export interface Examination {
  sandbox: string | null;
  /** Why each better sandbox is not in use. */
  rejected: string[];
  /** Why a plugin with no grant would not start here. */
  refusal?: string;
  verdicts: Verdict[];
  /** For a command or an addon, which the operating system alone confines. */
  native: { refusal?: string; verdicts: Verdict[] };
}

const TRIALS = built("../guest/trials.js");
const COMMON: Trial[] = ["read", "write", "tcp", "udp", "dns", "unix"];
const OF_PLUGINS: Trial[] = [...COMMON, "spawn", "thread", "addon", "env", "signal"];
/** A container may refuse these by itself, which is as good. */
const OF_THE_KERNEL: Trial[] = process.platform === "linux" ? ["ptrace", "io_uring", "namespace"] : [];
const OF_PROGRAMS: Trial[] = [...COMMON, "chmod", "signal", ...OF_THE_KERNEL];

/** Tries each denial against files and loopback servers of its own, in a confined child and in one with full trust. */
export async function examine(dir: string): Promise<Examination> {
  const file = join(dir, "secret.txt");
  const socket = process.platform === "win32" ? `\\\\.\\pipe\\${basename(dir)}` : join(dir, "doctor.sock");
  await writeFile(file, "secret");
  const serve = () => createServer((client) => client.on("error", () => {}).end("hello"));
  const [tcp, listed, unix] = [serve().listen(0, "127.0.0.1"), serve().listen(0, "127.0.0.1"), serve().listen(socket)];
  const udp = createSocket("udp4").bind(0, "127.0.0.1");
  udp.on("message", (query, { port }) => {
    // With these flags in its header, a DNS query is its own answer: no such name.
    if (query.length >= 4) query.writeUInt16BE(0x8183, 2);
    udp.send(query, port, "127.0.0.1");
  });
  const servers = [tcp, listed, unix, udp];
  try {
    await Promise.all(servers.map((server) => once(server, "listening")));
    const portOf = (server: { address(): unknown }) => (server.address() as AddressInfo).port;
    const targets: Targets = {
      file,
      socket,
      pid: process.pid,
      tcp: portOf(tcp),
      listed: portOf(listed),
      udp: portOf(udp),
    };
    const sandbox = new Sandbox();
    const { name = null, rejected } = await sandbox.detect();
    const refusal = await checkNode(sandbox, granteeOf(dir, {})).catch(({ message }) => message);
    const verdicts = [...(await tryPlugin(sandbox, dir, targets)), await tryWildcard(targets.tcp)];
    const native = await tryProgram(sandbox, dir, targets);
    return { sandbox: name, rejected, refusal, verdicts, native };
  } finally {
    for (const server of servers) server.close();
  }
}

function granteeOf(dir: string, grants: Partial<Permissions>) {
  return { name: "a plugin", dir, maxMemory: 2 ** 28, permissions: { ...NO_PERMISSIONS, ...grants } };
}

async function tryPlugin(sandbox: Sandbox, dir: string, targets: Targets): Promise<Verdict[]> {
  const attempt = async (spawn: boolean): Promise<Findings> => {
    const main = [TRIALS, JSON.stringify(targets), ...OF_PLUGINS];
    const command = await nodeCommand(sandbox, granteeOf(dir, { spawn }), { folders: [], links: new Map() }, main);
    return JSON.parse(await outputOf(command, ["pipe", "pipe", "pipe"]).finally(() => removeHome(command.guest.home)));
  };
  return judge(...(await Promise.all([attempt(true), attempt(false)])));
}

/** The program is Node without its permission model. */
async function tryProgram(sandbox: Sandbox, dir: string, given: Targets): Promise<Examination["native"]> {
  const programs = new Programs(sandbox);
  const koffi = OF_THE_KERNEL.length ? (await import("../sandbox/linux/launch.js")).koffiFolders() : [];
  const targets: Targets = { ...given, koffi: koffi[0] };
  const attempt = async (grants: Partial<Permissions>, trials: Trial[]): Promise<Findings> => {
    const grantee = granteeOf(dir, { read: [...GUEST_NEEDS, ...koffi], ...grants });
    const options = { command: process.execPath, args: [TRIALS, JSON.stringify(targets), ...trials] };
    const { stdout, stderr } = await programs.start(
      grantee,
      options,
      logOf(() => {}),
    );
    const [output, errors] = await Promise.all([text(stdout), text(stderr)]);
    if (!output) throw new Error(`the trials did not run: ${errors}`);
    return JSON.parse(output);
  };
  const verdicts: Verdict[] = [];
  try {
    const confined = await attempt({}, OF_PROGRAMS);
    verdicts.push(...judge(await attempt({ spawn: true }, OF_PROGRAMS), confined));
    const { listed, tcp } = await attempt({ network: [`127.0.0.1:${targets.listed}`] }, ["listed", "tcp"]);
    return { verdicts: [...verdicts, ...judge({ unlisted: listed }, { unlisted: tcp })] };
  } catch (error) {
    if ((error as { code?: string }).code !== "INVALID_CONFIG") throw error;
    return { verdicts, refusal: (error as Error).message };
  } finally {
    await programs.close();
  }
}

/** The resolver is the doctor's own, so no name is looked up. */
async function tryWildcard(port: number): Promise<Verdict> {
  const hosts = new HostList([`*.doctor.test:${port}`], async () => [{ address: "127.0.0.1", family: 4 }]);
  try {
    (await hosts.connect("a.doctor.test", port, new AbortController().signal)).destroy();
    return { denial: "wildcard", result: "allowed" };
  } catch (error) {
    return {
      denial: "wildcard",
      result: error instanceof Refusal ? "denied" : "untested",
      evidence: "not a public address",
    };
  }
}

type Outcomes = Record<string, string | null | undefined>;

function judge(trusted: Outcomes, confined: Outcomes): Verdict[] {
  return Object.entries(confined).map(([denial, evidence]) => {
    const obstacle = !OF_THE_KERNEL.includes(denial as Trial) && trusted[denial];
    if (!evidence) return { denial, result: "allowed" };
    return obstacle ? { denial, result: "untested", evidence: obstacle } : { denial, result: "denied", evidence };
  });
}
