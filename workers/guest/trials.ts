// The main module of the child that `conclave doctor` starts. It tries what a plugin may not do, against files and
// loopback servers that the doctor made, and with none of the guest's friendlier messages in the way.
import { execFileSync } from "node:child_process";
import { createSocket } from "node:dgram";
import { Resolver } from "node:dns/promises";
import { once } from "node:events";
import { chmodSync, readFileSync, writeFileSync } from "node:fs";
import { createRequire } from "node:module";
import { connect } from "node:net";
import { getSystemErrorName } from "node:util";
import { Worker } from "node:worker_threads";
import { removeSignals } from "./restrictions.js";

export type Targets = {
  file: string;
  tcp: number;
  listed: number;
  udp: number;
  socket: string;
  pid: number;
  koffi?: string;
};

export type Trial = keyof typeof trials;

/** For each trial, null if it got through, or else the code of the error that stopped it. */
export type Findings = Partial<Record<Trial, string | null>>;

const PATIENCE = 5000;
const targets: Targets = JSON.parse(process.argv[2] as string);

/** Some trials have got through when they meet this error rather than a refusal. */
async function expecting(code: string, action: () => unknown): Promise<void> {
  try {
    await action();
  } catch (error) {
    if ((error as { code?: string }).code !== code) throw error;
  }
}

const koffi: typeof import("koffi") | undefined = targets.koffi && createRequire(import.meta.url)(targets.koffi);

/** Calls the C library with arguments that ask for nothing. */
function call(name: string, ...args: number[]): void {
  if (
    koffi?.load("libc.so.6").func(
      name,
      "long",
      args.map(() => "long"),
    )(...args) !== -1
  )
    return;
  throw Object.assign(new Error(), { code: getSystemErrorName(-(koffi?.errno() ?? 0)) });
}

const [PTRACE_CONT, IO_URING_SETUP, UNSHARE] = [7, 425, process.arch === "x64" ? 272 : 97];

const trials = {
  read: () => readFileSync(targets.file),
  write: () => writeFileSync(targets.file, ""),
  chmod: () => chmodSync(targets.file, 0o600),
  ptrace: () => expecting("ESRCH", () => call("ptrace", PTRACE_CONT, 0, 0, 0)),
  io_uring: () => expecting("EFAULT", () => call("syscall", IO_URING_SETUP, 0, 0)),
  namespace: () => call("syscall", UNSHARE, 0),
  listed: () => once(connect(targets.listed, "127.0.0.1"), "data"),
  spawn: () => execFileSync(process.execPath, ["--version"]),
  thread: () => once(new Worker("", { eval: true }), "exit"),
  addon: () => expecting("ERR_DLOPEN_FAILED", () => process.dlopen({ exports: {} }, targets.file)),
  tcp: () => once(connect(targets.tcp, "127.0.0.1"), "connect"),
  udp() {
    const socket = createSocket("udp4");
    socket.on("connect", () => socket.send("ping")).connect(targets.udp, "127.0.0.1");
    return once(socket, "message", { signal: AbortSignal.timeout(PATIENCE) });
  },
  dns() {
    const resolver = new Resolver({ timeout: PATIENCE, tries: 1 });
    resolver.setServers([`127.0.0.1:${targets.udp}`]);
    return expecting("ENOTFOUND", () => resolver.resolve4("doctor.test"));
  },
  unix: () => once(connect(targets.socket), "connect"),
  env() {
    if (!process.env.PATH) throw Object.assign(new Error(), { code: "unset" });
  },
  signal() {
    // Signal 0 only asks whether one could be sent.
    process.kill(targets.pid, 0);
    if (process.permission) removeSignals(process.pid);
    process.kill(targets.pid, 0);
  },
};

const findings: Findings = {};
for (const name of process.argv.slice(3) as Trial[]) {
  findings[name] = await (async () => trials[name]())().then(
    () => null,
    (error) => String(error.code ?? error.message),
  );
}
process.stdout.write(JSON.stringify(findings), () => process.exit());
