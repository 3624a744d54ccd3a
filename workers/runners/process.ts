import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { createServer, type Socket } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { Lines } from "../../protocol/util/lines.js";
import { BusyPoll } from "../guest/busy-poll.js";
import { oversized, type Peer, type Runner } from "./wire.js";

/** Where the supervisor connects on a child's behalf, and what it says first on each of the two connections. */
export type Rendezvous = { address: string; passwords: [input: string, output: string] };

const DRAIN = 1000;

/**
 * The host's two sockets to a child. Frames go straight between them: passing each through the supervisor's thread
 * doubled the host's cost of a call. Node cannot move a socket between threads, so the supervisor connects to the
 * host and leaves its ends to the child.
 */
export function childSockets(peer: Peer, maxFrame: number): { rendezvous: Rendezvous; runner: Runner } {
  const rendezvous: Rendezvous = { address: localAddress(`conclave-${secret()}`), passwords: [secret(), secret()] };
  const accepted = new Set<Socket>();
  let input: Socket | undefined;
  let output: Socket | undefined;
  let early = "";

  const lines = new Lines();
  const poll = new BusyPoll();
  const read = (chunk: Buffer) => {
    poll.received();
    if (lines.held + chunk.length > maxFrame) return peer.kill(oversized(maxFrame));
    const text = lines.take(chunk);
    if (text !== undefined) peer.read(text);
  };
  const server = createServer((socket) => {
    accepted.add(socket.unref().on("error", () => {}));
    socket.once("data", (password) => {
      const role = rendezvous.passwords.indexOf(String(password));
      if (role === 0) input = socket;
      else if (role === 1) output = socket.on("data", read);
      else socket.destroy();
      if (role < 0 || !input || !output) return;
      server.close();
      input.write(early);
      early = "";
    });
  });
  server.on("error", ({ message }) => peer.kill({ reason: message }));
  server.listen({ path: rendezvous.address, exclusive: true }).unref();

  const runner: Runner = {
    send(text) {
      if (!input || !output) early += `${text}\n`;
      else input.write(`${text}\n`);
      poll.sent();
    },
    unsent: () => input?.writableLength ?? 0,
    kill: () => peer.port.postMessage("kill"),
    async release() {
      server.close();
      // What the child sent before it died may not have been read yet.
      if (output && !output.closed) {
        await once(output.ref(), "close", { signal: AbortSignal.timeout(DRAIN) }).catch(() => {});
      }
      for (const socket of accepted) socket.destroy();
      return undefined;
    },
  };
  return { rendezvous, runner };
}

function secret(): string {
  return randomBytes(12).toString("hex");
}

/** On Linux and Windows it needs no file. */
function localAddress(name: string): string {
  if (process.platform === "linux") return `\0${name}`;
  return process.platform === "win32" ? `\\\\.\\pipe\\${name}` : join(tmpdir(), name);
}
