import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { type AddressInfo, createServer } from "node:net";
import { TLSSocket } from "node:tls";
import { expect, it, onTestFinished } from "vitest";
import { open } from "./open.mjs";

it("gives the fix for a PostgreSQL server with a private certificate", async () => {
  const request = "req -x509 -newkey rsa:2048 -nodes -keyout - -subj /CN=localhost";
  const pem = execFileSync("openssl", request.split(" "), { stdio: "pipe" });
  // A client asks for TLS in its first message, and "S" agrees.
  const server = createServer((socket) =>
    socket.once("data", () => {
      socket.write("S", () => new TLSSocket(socket, { isServer: true, key: pem, cert: pem }).on("error", () => {}));
    }),
  );
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void server.close());
  const url = `postgres://postgres@127.0.0.1:${(server.address() as AddressInfo).port}/postgres?sslmode=require`;
  await expect(open({ use: "postgres", url, schema: "conclave" })).rejects.toThrow(/self.signed.*add sslrootcert=/);
});
