import type { AddressInfo, Socket } from "node:net";
import type { FastifyInstance } from "fastify";
import { ConclaveError } from "../protocol/errors.js";

/** How long a client gets to take its last answer when the server closes. */
const LINGER = 2000;

export async function listen(
  http: FastifyInstance,
  host: string,
  port: number,
): Promise<{ url: string; stop(): Promise<void> }> {
  const sockets = new Set<Socket>();
  http.server.on("connection", (socket) => sockets.add(socket.once("close", () => sockets.delete(socket))));

  // The default backlog of 511 would make part of a burst of clients wait a second for a second try.
  await http.listen({ host, port, backlog: 4096 }).catch((error) => {
    if (error.code !== "EADDRINUSE") throw error;
    throw new ConclaveError("UNAVAILABLE", `port ${port} is in use; choose another with --port`, { cause: error });
  });
  const address = http.server.address() as AddressInfo;
  return {
    url: `http://${host.includes(":") ? `[${host}]` : host}:${address.port}`,
    async stop() {
      // Browsers open connections ahead of need, and Node does not count one that was never used as idle.
      for (const socket of sockets) if (socket.bytesRead === 0) socket.destroy();
      const cutOff = setTimeout(() => http.server.closeAllConnections(), LINGER);
      await http.close();
      clearTimeout(cutOff);
    },
  };
}
