// Runs a sandboxed child. Frames come in on descriptor 3 and leave on 4; 5 leads to the supervisor.
// With a list of hosts, it asks for connections on 7, and they come on 6.
// The build makes one CommonJS file of this and all that it imports, which starts in two thirds of the time.
import { writeSync } from "node:fs";
import { Socket, type SocketConstructorOpts } from "node:net";
import { Lines } from "../../protocol/util/lines.js";
import { BusyPoll } from "./busy-poll.js";
import { limitBuffers, startNodeGuest } from "./node.js";
import { refuseOutdated } from "./outdated.js";
import { describeSandbox, explainNetworkDenials, removeSignals, watchForRefusals } from "./restrictions.js";
import { connectThroughHost } from "./tunnel.js";

/** The supervisor's first message. */
export interface ChildSettings {
  /** The child's process id as the host knows it. In a namespace of its own, every child would be 2. */
  pid: number;
  env: string[];
  confined?: boolean;
  /** Absent if it has all of the network. */
  network?: "none" | "listed";
  /** Its private folder. */
  home?: string;
  hasPins?: boolean;
  /** Set where the supervisor cannot measure this process. */
  maxMemory?: number;
}

const READ_SIZE = 64 * 1024;

type Pipe = { _handle: { setBlocking(blocking: boolean): void } };

const poll = new BusyPoll();

/** Blocks while the host is behind, so that a flood slows its sender instead of filling memory. */
function send(line: string): void {
  const text = `${line}\n`;
  // A blocking write takes all of it, unless a signal comes between.
  let sent = writeSync(4, text);
  poll.sent();
  if (sent === Buffer.byteLength(text)) return;
  for (const bytes = Buffer.from(text); sent < bytes.length; ) sent += writeSync(4, bytes, sent);
}

function start({ pid, env, confined, network, home, hasPins, maxMemory }: ChildSettings): (text: string) => void {
  // The programs that set up the sandbox leave variables of their own.
  for (const name of Object.keys(process.env)) if (!env.includes(name) && name !== "TZ") delete process.env[name];
  // Deleting this one would change the time zone too, so it is left out of a copy.
  const { TZ, ...others } = process.env;
  if (TZ !== undefined && !env.includes("TZ")) process.env = others;
  if (confined) removeSignals(pid);
  if (confined) watchForRefusals();
  if (home) describeSandbox(home);
  if (network) explainNetworkDenials();
  if (network === "listed") connectThroughHost(7);
  Object.defineProperty(process, "pid", { value: pid });
  if (maxMemory) {
    limitBuffers(maxMemory, () => {
      writeSync(2, "Buffers are out of memory\n");
      process.exit(1);
    });
  }
  return startNodeGuest(send, hasPins ? refuseOutdated() : undefined);
}

// What is written without blocking queues in memory, and is lost in a crash.
const output = new Socket({ fd: 4, readable: false });
for (const stream of [process.stdout, process.stderr, output]) (stream as unknown as Pipe)._handle.setBlocking(true);

const supervisor = new Socket({ fd: 5 }).on("close", () => process.exit());
supervisor.write("\n");
supervisor.once("data", (settings) => {
  supervisor.on("data", () => supervisor.write("\n"));
  const receive = start(JSON.parse(String(settings)));
  const lines = new Lines();
  const buffer = Buffer.allocUnsafe(READ_SIZE);
  const callback = (length: number) => {
    poll.received();
    const text = lines.take(buffer.subarray(0, length));
    if (text !== undefined) receive(text);
    return true;
  };
  // Reading into one buffer spares each call an allocation and a stream's bookkeeping.
  new Socket({ fd: 3, writable: false, onread: { buffer, callback } } as SocketConstructorOpts);
});
