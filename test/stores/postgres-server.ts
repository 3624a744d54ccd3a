import { spawnSync } from "node:child_process";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { type AddressInfo, createServer, type Socket } from "node:net";
import pg from "pg";

export type Postgres = { kind: string; url: string; stop(): Promise<unknown> };

/** The server in CONCLAVE_TEST_POSTGRES, else a container where Docker runs, else PGlite. Each has pgvector. */
export async function startPostgres(): Promise<Postgres> {
  const given = process.env.CONCLAVE_TEST_POSTGRES;
  if (given) return scratchDatabase(given);
  const hasDocker = spawnSync("docker", ["info"], { stdio: "ignore", timeout: 10_000 }).status === 0;
  return hasDocker ? startContainer() : startPglite({ pgvector: true });
}

export async function query(url: string, text: string): Promise<any[]> {
  const client = new pg.Client(url);
  await client.connect();
  try {
    return (await client.query(text)).rows;
  } finally {
    await client.end();
  }
}

/** The suite clears everything, so it never runs in the database that it was given. */
async function scratchDatabase(server: string): Promise<Postgres> {
  const name = `conclave_test_${randomUUID().slice(0, 8)}`;
  await query(server, `CREATE DATABASE ${name}`);
  const url = Object.assign(new URL(server), { pathname: name }).href;
  return { kind: "the given server", url, stop: () => query(server, `DROP DATABASE ${name} WITH (FORCE)`) };
}

async function startContainer(): Promise<Postgres> {
  const { GenericContainer, Wait } = await import("testcontainers");
  const password = randomUUID();
  const container = await new GenericContainer("pgvector/pgvector:pg17")
    .withEnvironment({ POSTGRES_PASSWORD: password })
    .withExposedPorts(5432)
    // The image starts the server once to set it up, and then again.
    .withWaitStrategy(Wait.forLogMessage(/ready to accept connections/, 2))
    .start();
  const url = `postgres://postgres:${password}@${container.getHost()}:${container.getMappedPort(5432)}/postgres`;
  return { kind: "a container", url, stop: () => container.stop() };
}

/** PGlite has one session, so clients take turns on it a whole exchange at a time. */
export async function startPglite({
  pgvector,
}: {
  pgvector: boolean;
}): Promise<Postgres & { hangUp(): void; goDown(): () => void }> {
  const { PGlite } = await import("@electric-sql/pglite");
  const { vector } = await import("@electric-sql/pglite-pgvector");
  const db = await PGlite.create({ extensions: pgvector ? { vector } : {} });
  const sockets = new Set<Socket>();
  const server = createServer({ noDelay: true }, (socket) => {
    let [received, exchange, started] = [Buffer.alloc(0), [] as Buffer[], false];
    sockets.add(socket.on("error", () => socket.destroy()));
    socket.on("data", (data) => {
      received = Buffer.concat([received, data]);
      while (received.length >= 5) {
        // Every message but the first has a type byte before its length.
        const length = started ? 1 + received.readInt32BE(1) : received.readInt32BE(0);
        if (received.length < length) return;
        const endsExchange = !started || "SQ".includes(received.toString("latin1", 0, 1));
        exchange.push(received.subarray(0, length));
        [received, started] = [received.subarray(length), true];
        if (!endsExchange) continue;
        const request = Buffer.concat(exchange.splice(0));
        void db.runExclusive(async () => void socket.write(Buffer.from(await db.execProtocolRaw(request))));
      }
    });
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  const hangUp = () => {
    for (const socket of sockets) socket.destroy();
  };
  const { port } = server.address() as AddressInfo;
  return {
    kind: "PGlite",
    url: `postgres://postgres@127.0.0.1:${port}/postgres`,
    hangUp,
    /** Refuses connections until the function that it gives is called. */
    goDown() {
      server.close();
      hangUp();
      return () => server.listen(port, "127.0.0.1");
    },
    async stop() {
      hangUp();
      server.close();
      await db.close();
    },
  };
}
