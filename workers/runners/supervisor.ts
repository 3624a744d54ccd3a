// Runs in a piscina worker. It starts children, carries their frames, and kills one that oversteps, even while the
// host's event loop is busy.
import { type ChildProcess, spawn } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import type { Socket } from "node:net";
import { Lines } from "../guest/lines.js";
import type { Briefing } from "../guest/process.js";
import type { Command } from "../sandbox/index.js";
import { type Ending, forward, type Order, outOfMemory, oversized, printer, report, type Wire } from "./wire.js";

export type Task = { wire: Wire; command: Command; grace: number };

const TICK = 25;
/** A child with no call in flight is measured on one tick in so many. */
const IDLE_TICKS = 20;
/** What Node takes beside the plugin's heap and Buffers: itself, the young generation, garbage not yet collected. */
const OVERHEAD = 96 * 2 ** 20;
const MAX_UNSENT = 2 ** 30;

const children = new Set<Child>();
let reaper: ChildProcess | undefined;
let ticker: NodeJS.Timeout | undefined;
let ticks = 0;

export function supervise(task: Task): void {
  if (!reaper && process.platform !== "win32") {
    // However the host dies, this pipe closes, and the shell kills the process groups that it was last told of.
    const script = 'while read -r line; do groups=$line; done; [ -z "$groups" ] || kill -s KILL -- $groups';
    reaper = spawn("/bin/sh", ["-c", script], { stdio: ["pipe", "ignore", "ignore"], detached: true, env: {} });
    reaper.on("error", () => {}).stdin?.on("error", () => {});
  }
  children.add(new Child(task));
  census();
}

/** Called when no child is left. The thread must wait for the reaper, or it would stay a zombie. */
export async function shutDown(): Promise<void> {
  if (!reaper?.pid || reaper.exitCode !== null || reaper.signalCode) return;
  reaper.stdin?.end();
  await once(reaper, "exit");
}

function census(): void {
  const groups = [...children].flatMap(({ process }) => (process.pid ? [-process.pid] : []));
  reaper?.stdin?.write(`${groups.join(" ")}\n`);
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
  private readonly input: Socket;
  private readonly output: Socket;
  private readonly lines = new Lines();
  /** Node's own, below the programs that confine it. Known once it has started. */
  private pid?: number;
  private ending?: Ending;
  private lastError = "";
  private pingedAt = 0;
  private hasExited = false;

  constructor(private readonly task: Task) {
    const { wire, command } = task;
    this.wire = wire;
    this.process = spawn(command.file, command.args, {
      cwd: command.cwd,
      env: command.env,
      stdio: ["ignore", "pipe", "pipe", "pipe", "pipe"],
      // Its own process group: Ctrl-C is for the host to handle, and what the child starts dies with it.
      detached: process.platform !== "win32",
      windowsHide: true,
    });
    const [, stdout, stderr, input, output] = this.process.stdio as unknown as [null, Socket, Socket, Socket, Socket];
    this.input = input.on("error", () => {}).resume();
    this.output = output.on("error", () => {}).on("data", (chunk: Buffer) => this.read(chunk));

    const print = printer(wire);
    stdout.on("data", (chunk: Buffer) => print("info", chunk));
    stderr.on("data", (chunk: Buffer) => {
      this.lastError = (this.lastError + chunk.toString()).slice(-8192);
      print("warn", chunk);
    });
    wire.port.on("message", (order: Order) => {
      if (typeof order === "string") input.write(`${order}\n`);
      else if ("kill" in order) this.kill();
      else output.resume();
    });
    this.process
      .on("error", ({ message }) => this.kill({ reason: message }))
      .on("exit", () => {
        this.hasExited = true;
        signal(-(this.process.pid as number));
        // A process that has left the group may hold the pipes open for ever.
        setTimeout(() => this.process.stdio.map((stream) => stream?.destroy()), 1000).unref();
      })
      .on("close", (code, signalName) => {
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
    if ((due || ticks % IDLE_TICKS === 0) && (memoryOf(this.pid) ?? 0) > maxMemory + OVERHEAD) {
      this.kill(outOfMemory(maxMemory));
    } else if (this.input.writableLength > MAX_UNSENT) {
      this.kill({ reason: "it stopped reading what it was sent" });
    } else if (!due || Date.now() < due || this.output.isPaused()) {
      this.pingedAt = 0;
    } else if (!this.pingedAt) {
      // Every call is past its deadline. Either the host is too busy to read the replies, or the child is stuck.
      this.pingedAt = Date.now();
      this.input.write("\n");
    } else if (Date.now() > this.pingedAt + this.task.grace) {
      this.kill({ reason: "it was stuck past the deadline of its calls" });
    }
  }

  private read(chunk: Buffer): void {
    if (this.ending) return;
    if (this.lines.held + chunk.length > this.wire.maxFrame) {
      this.kill(oversized(this.wire.maxFrame));
      return;
    }
    const text = this.lines.take(chunk);
    if (text === undefined) return;
    if (!this.pid) this.brief();
    if (this.pingedAt && text.split("\n").includes("")) this.pingedAt = 0;
    if (!forward(this.wire, text) && !this.hasExited) this.output.pause();
  }

  private brief(): void {
    const { env, confined, explainNetwork } = this.task.command;
    const outer = this.process.pid as number;
    const inner = innermost(outer);
    this.pid = inner ?? outer;
    const maxMemory = inner ? undefined : this.wire.maxMemory;
    const briefing: Briefing = { pid: this.pid, env: Object.keys(env), confined, explainNetwork, maxMemory };
    this.input.write(`${JSON.stringify(briefing)}\n`);
    report(this.wire, { started: true });
  }

  private kill(ending: Ending = { reason: "it was stopped" }): void {
    this.ending ??= ending;
    if (this.hasExited || !this.process.pid) return;
    this.output.resume();
    // Node first, so that the programs around it collect it and leave no orphan for an init that may not reap.
    signal(this.pid ?? this.process.pid);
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

function signal(pid: number): void {
  try {
    process.kill(pid, "SIGKILL");
  } catch {
    // It is gone already.
  }
}

function readProc(path: string): string | undefined {
  try {
    return readFileSync(`/proc/${path}`, "latin1");
  } catch {
    return undefined;
  }
}

/** Undefined where the system does not list a process's children. */
function innermost(pid: number): number | undefined {
  const listed = readProc(`${pid}/task/${pid}/children`);
  if (listed === undefined) return undefined;
  return listed ? innermost(Number.parseInt(listed, 10)) : pid;
}

/** Bytes that the process has written to, which leaves out the code that it shares with other workers. */
function memoryOf(pid: number): number | undefined {
  const kilobytes = /RssAnon:\s*(\d+)/.exec(readProc(`${pid}/status`) ?? "")?.[1];
  return kilobytes ? Number(kilobytes) * 1024 : undefined;
}
