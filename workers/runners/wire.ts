import type { MessagePort } from "node:worker_threads";

/** Why a worker ended. A worker killed from `outside` is not to blame for it. */
export type Ending = { reason: string; code?: "TOO_LARGE"; outside?: boolean };

/** From a runner to the host. A string is one or more of the guest's lines. The port closes when the worker is gone. */
export type Report = string | { started: true } | { printed: string[]; level: "info" | "warn" } | { ending: Ending };

/** From the host to a runner. A string is one or more lines for the guest. */
export type Order = string | { kill: true } | { resume: true };

/** A runner's end of its connection to the host. */
export interface Wire {
  port: MessagePort;
  /** Shared: how many characters the host has yet to read. */
  unread: Int32Array;
  /** Shared: the latest deadline of the calls in flight, or 0 when there are none. */
  due: Float64Array;
  maxMemory: number;
  maxFrame: number;
}

/** What a runner needs beyond the orders on its wire. A thread that is stuck reads none. */
export interface Runner {
  kill?(): void;
  /** Frees what is left once the port has closed. It may know better than the port why that was. */
  release?(): Promise<Ending | undefined>;
}

/** A guest is held up while the host has this much of it to read. */
export const WINDOW = 256 * 1024;

export function outOfMemory(maxMemory: number): Ending {
  return { reason: `it ran out of memory (maxMemory is ${Math.round(maxMemory / 2 ** 20)}MB)` };
}

export function oversized(maxFrame: number): Ending {
  return { reason: `it sent a message of more than ${maxFrame} bytes`, code: "TOO_LARGE" };
}

export function report({ port }: Wire, message: Report): void {
  port.postMessage(message);
}

/** Passes a guest's lines on, and says whether the host can take more. */
export function forward(wire: Wire, text: string): boolean {
  const unread = Atomics.add(wire.unread, 0, text.length + 1) + text.length + 1;
  report(wire, text);
  return unread <= WINDOW;
}

const LINES_PER_SECOND = 1000;
const MAX_LINE = 4096;

/** Makes log lines of what a worker prints, and drops what is too much. */
export function printer(wire: Wire): (level: "info" | "warn", text: string | Uint8Array) => void {
  let left = 0;
  let until = 0;
  return (level, text) => {
    if (Date.now() > until) [left, until] = [LINES_PER_SECOND, Date.now() + 1000];
    if (left < 0) return;
    const lines = Buffer.from(text).toString().split(/\r?\n/).filter(Boolean);
    report(wire, { level, printed: lines.slice(0, left).map((line) => line.slice(0, MAX_LINE)) });
    left -= lines.length;
    if (left < 0)
      report(wire, { level: "warn", printed: [`output past ${LINES_PER_SECOND} lines a second is dropped`] });
  };
}
