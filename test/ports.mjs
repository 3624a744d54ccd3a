// Ports for servers that must be told theirs. Plain JavaScript, since scripts use it too.
import { randomInt } from "node:crypto";
import { createSocket } from "node:dgram";
import { once } from "node:events";
import { createServer } from "node:net";

/** The system gives out ports above these by itself, and could give one away before its server listens. */
const RANGE = [20_000, 30_000];

/** A port that no other caller gets while this process lives. The UDP port of the same number is the claim on it. */
export async function freePort() {
  for (;;) {
    const [port, claim, server] = [randomInt(...RANGE), createSocket("udp4").unref(), createServer()];
    try {
      await once(claim.bind(port, "127.0.0.1"), "listening");
      await once(server.listen(port, "127.0.0.1"), "listening");
      await once(server.close(), "close");
      return port;
    } catch (error) {
      claim.close();
      if (error.code !== "EADDRINUSE") throw error;
    }
  }
}
