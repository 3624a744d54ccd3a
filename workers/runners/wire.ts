import type { MessagePort } from "node:worker_threads";
import type { Confinement } from "../sandbox/confinement.js";
import { allowance } from "./allowance.js";

/** Why a worker ended. A worker killed from `outside` is not to blame for it. */
export type Ending = { reason: string; code?: "TOO_LARGE"; outside?: boolean };

/** From a runner to the host. A string is a line from a guest in that thread. The port closes when the worker is gone. */
export type Report = string | { printed: string; level: "info" | "warn" } | { ending: Ending };

/** A runner's end of its connection to the host. */
export interface Wire {
  port: MessagePort;
  /** Shared: how many characters the host has yet to read. */
  unread: Int32Array;
  /** Shared: how many a guest in a thread has yet to read. */
  unsent: Int32Array;
  /** Shared: the latest deadline of the calls in flight, or 0 when there are none. */
  due: Float64Array;
  maxMemory: number;
  maxFrame: number;
}

/** The host's handle on a worker. */
export interface Runner {
  /** One or more lines for the guest. */
  send(text: string): void;
  /** How much of that the guest has yet to read. */
  unsent(): number;
  kill(): void;
  /** What its sandbox allows, if it has one. */
  confinement?: Confinement;
  /** The granted paths that it no longer sees as they are. */
  outdated?(): string[];
  /** Frees what is left once the port has closed. It may know better than the port why that was. */
  release(): Promise<Ending | undefined>;
}

/** The host's end of the connection, as a runner sees it. */
export interface Peer {
  readonly port: MessagePort;
  read(text: string): void;
  kill(ending: Ending): void;
}

/** A guest in a thread is held up while the host has this much of it to read. */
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

const LINES_PER_SECOND = 1000;
const MAX_LINE = 4096;

/** Makes log lines of what a worker prints, and drops what is too much. */
export function printer(wire: Wire): (level: "info" | "warn", text: string | Uint8Array) => void {
  const mayPrint = allowance(LINES_PER_SECOND, (notice) => report(wire, { level: "warn", printed: notice }));
  return (level, text) => {
    for (const [line] of Buffer.from(text)
      .toString()
      .matchAll(/[^\r\n]+/g)) {
      if (!mayPrint()) return;
      report(wire, { level, printed: line.slice(0, MAX_LINE) });
    }
  };
}
