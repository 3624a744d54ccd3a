// Runs in a piscina worker. It starts children, watches them, and kills one that oversteps, even while the host's
// event loop is busy.
import type { ChildProcess } from "node:child_process";
import { connect, type Socket } from "node:net";
import { promisify } from "node:util";
import type { ChildSettings } from "../guest/process.js";
import type { HostList } from "../sandbox/network/hosts.js";
import { refusalReporter } from "../sandbox/network/refusals.js";
import { type Descriptor, start } from "../sandbox/start.js";
import { removeHome } from "./home.js";
import type { NodeCommand } from "./node.js";
import type { Rendezvous } from "./process.js";
import { innermost, isAsleep, sigkill, usesMore } from "./processes.js";
import { Reaper } from "./reaper.js";
import { tunnel } from "./tunnel.js";
import { type Ending, outOfMemory, printer, report, type Wire } from "./wire.js";

export type Task = { wire: Wire; command: NodeCommand; rendezvous: Rendezvous; grace: number };

type Descriptors = [null, stdout: Socket, stderr: Socket, null, null, line: Socket, null, requests: Socket];

const TICK = 25;
/** A child with no call in flight is measured on one tick in so many. */
const IDLE_TICKS = 20;
/** What Node takes beside the plugin's heap and Buffers: itself, the young generation, garbage not yet collected. */
const OVERHEAD = 96 * 2 ** 20;

const children = new Set<Child>();
const reaper = new Reaper();
let ticker: NodeJS.Timeout | undefined;
let ticks = 0;

export async function supervise(task: Task): Promise<void> {
  const { address, passwords } = task.rendezvous;
  const sockets = passwords.map(() => connect(address).on("error", () => {}));
  try {
    await Promise.all(sockets.map((socket, index) => promisify(socket.write).call(socket, passwords[index] as string)));
    const { hosts: listed } = task.command;
    // This brings in zod, which a plugin with no list should not wait for.
    const hosts = listed && new (await import("../sandbox/network/hosts.js")).HostList(listed);
    children.add(new Child(task, sockets, hosts));
    census();
  } catch (error) {
    removeHome(task.command.guest.home);
    report(task.wire, { ending: { reason: `it could not be started: ${(error as Error).message}` } });
    task.wire.port.close();
  } finally {
    for (const socket of sockets) socket.destroy();
  }
}

/** Called when no child is left. */
export function shutDown(): Promise<void> {
  return reaper.close();
}

function census(): void {
  reaper.watch([...children].map(({ process, task }) => ({ pid: process.pid, home: task.command.guest.home })));
  if (children.size) {
    ticker ??= setInterval(() => {
      ticks++;
      for (const child of children) child.watch();
    }, TICK);
  } else {
    clearInterval(ticker);
    ticker = undefined;
  }
}

class Child {
  readonly process: ChildProcess;
  private readonly wire: Wire;
  /** Carries the settings, then pings. */
  private readonly line: Socket;
  /** Node's own, below the programs that confine it. Known once it has started. */
  private pid?: number;
  private ending?: Ending;
  private lastError = "";
  private pingedAt = 0;
  private hasExited = false;

  constructor(
    readonly task: Task,
    sockets: Socket[],
    hosts?: HostList,
  ) {
    const { wire, command } = task;
    this.wire = wire;
    const forHosts: Descriptor[] = hosts ? ["ipc", "pipe"] : [];
    this.process = start(command, ["ignore", "pipe", "pipe", ...sockets, "pipe", ...forHosts]);
    // Unheard, the error of a spawn that ran out of descriptors would end this thread.
    this.process.on("error", ({ message }) => this.kill({ reason: message }));
    const [, stdout, stderr, , , line, , requests] = this.process.stdio as unknown as Descriptors;
    if (hosts) {
      const refuse = refusalReporter(command.name, (printed) => report(wire, { level: "warn", printed }));
      tunnel(this.process, requests, hosts, refuse);
    }
    this.line = line
      .on("error", () => {})
      .on("data", () => {
        if (!this.pid) this.brief();
        this.pingedAt = 0;
      });

    const print = printer(wire);
    stdout.on("data", (chunk: Buffer) => print("info", chunk));
    stderr.on("data", (chunk: Buffer) => {
      this.lastError = (this.lastError + chunk.toString()).slice(-8192);
      print("warn", chunk);
    });
    wire.port.once("message", () => this.kill());
    this.process
      .on("exit", () => {
        this.hasExited = true;
        sigkill(-(this.process.pid as number));
        // A process that has left the group may hold the pipes open for ever.
        setTimeout(() => this.process.stdio.map((stream) => stream?.destroy()), 1000).unref();
      })
      .on("close", (code, signalName) => {
        removeHome(command.guest.home);
        children.delete(this);
        census();
        report(wire, { ending: this.ending ?? this.explain(code, signalName) });
        wire.port.close();
      });
  }

  watch(): void {
    if (!this.pid || this.hasExited) return;
    const { maxMemory } = this.wire;
    const due = this.wire.due[0] as number;
    if ((due || ticks % IDLE_TICKS === 0) && usesMore([this.pid], maxMemory + OVERHEAD)) {
      this.kill(outOfMemory(maxMemory));
    } else if (!due || Date.now() < due) {
      this.pingedAt = 0;
    } else if (!this.pingedAt) {
      // Every call is past its deadline. Either the host is too busy to read the replies, or the child is stuck.
      this.pingedAt = Date.now();
      this.line.write("\n");
    } else if (Date.now() > this.pingedAt + this.task.grace && !isAsleep(this.pid)) {
      // One that sleeps may only be waiting for the host to read its reply, so it is left for the host to judge.
      this.kill({ reason: "it was stuck past the deadline of its calls" });
    }
  }

  private brief(): void {
    const outer = this.process.pid as number;
    const inner = innermost(outer);
    this.pid = inner ?? outer;
    const maxMemory = inner ? undefined : this.wire.maxMemory;
    const settings: ChildSettings = { ...this.task.command.guest, pid: this.pid, maxMemory };
    this.line.write(`${JSON.stringify(settings)}\n`);
  }

  private kill(ending: Ending = { reason: "it was stopped" }): void {
    this.ending ??= ending;
    if (this.hasExited || !this.process.pid) return;
    // Node first, so that the programs around it collect it and leave no orphan for an init that may not reap.
    sigkill(this.pid ?? this.process.pid);
    setTimeout(() => this.process.kill("SIGKILL"), 1000).unref();
  }

  private explain(code: number | null, signalName: string | null): Ending {
    if (/out of memory|Allocation failed|Fatal JavaScript (OOM|invalid)/.test(this.lastError)) {
      return outOfMemory(this.wire.maxMemory);
    }
    // The programs around Node report a signal as 128 plus its number.
    const killer = signalName ?? { 137: "SIGKILL", 143: "SIGTERM" }[code ?? 0];
    if (killer) return { reason: `it was killed by ${killer}`, outside: killer === "SIGKILL" || killer === "SIGTERM" };
    return { reason: `it exited with code ${code}${this.pid ? "" : ` while starting: ${this.lastError.trim()}`}` };
  }
}
