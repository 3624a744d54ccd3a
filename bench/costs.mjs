// What one served ticket costs each part of a cluster: a server, a worker with the desks, NATS and PostgreSQL. Linux only.
// Usage: node bench/costs.mjs, with nats-server, initdb and postgres on PATH.
import assert from "node:assert/strict";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import pg from "pg";
import { local, startProgram } from "./children.mjs";
import { cpuTime } from "./cpu.mjs";
import { poster } from "./http-client.mjs";
import { startPostgres } from "./postgres.mjs";
import { DESKS, EXAMPLES, WORK } from "./work.mjs";

const TICKETS = 5000;
const AT_ONCE = 64;
const POSTGRES_COUNTS = `SELECT
  (SELECT sum(calls) FROM pg_stat_statements) AS "PostgreSQL statements",
  (SELECT last_value FROM conclave.revisions) AS "PostgreSQL writes",
  pg_current_wal_lsn() - '0/0' AS "PostgreSQL log, bytes",
  pg_total_relation_size('conclave.records') AS "PostgreSQL table and indexes, bytes"`;

const dir = mkdtempSync(join(tmpdir(), "conclave-costs-"));
const postgres = await startPostgres("-c", "shared_preload_libraries=pg_stat_statements");
const database = new pg.Client(postgres.postgresUrl);
await database.connect();
await database.query("CREATE EXTENSION pg_stat_statements");
const natsArgs = ["-a", "127.0.0.1", "-p", "-1", "-m", "-1", "-js", "-sd", dir];
const nats = await startProgram("nats-server", natsArgs, /monitor on (\S+).*client connections on (\S+).*is ready/s);

const file = join(dir, "conclave.yaml");
const each = (make) => Object.fromEntries(DESKS.map((desk) => [desk, make(desk)]));
const config = {
  nats: `nats://${nats.match[2]}`,
  store: { use: "postgres", config: { url: postgres.postgresUrl } },
  agents: {
    main: { mode: "router", routes: each((desk) => ({ examples: EXAMPLES[desk] })) },
    ...each(() => ({ use: local("children/desk.mjs"), group: "desks" })),
  },
};
writeFileSync(file, JSON.stringify(config));
const conclave = (ready, ...args) =>
  startProgram(process.execPath, [local("../dist/cli/main.js"), ...args, "-c", file], ready);
const worker = await conclave(/ready/, "worker", "--group", "desks");
const server = await conclave(/http:\/\/127\.0\.0\.1:\d+/, "serve", "--port", "0");
const post = poster(`${server.match[0]}/v1/runs`);

async function counters() {
  const { in_msgs, in_bytes } = await (await fetch(`http://${nats.match[1]}/varz`)).json();
  const programs = { server, "worker and its sandboxes": worker, PostgreSQL: postgres, NATS: nats };
  return {
    ...Object.fromEntries(Object.entries(programs).map(([name, { pid }]) => [`${name}, CPU µs`, 1000 * cpuTime(pid)])),
    ...(await database.query(POSTGRES_COUNTS)).rows[0],
    "NATS messages": in_msgs,
    "NATS bytes": in_bytes,
  };
}

let sent = 0;
async function send({ input, expected }, count) {
  const end = sent + count;
  async function lane() {
    for (let n = sent++; n < end; n = sent++) assert.equal((await post(input(n))).output, expected(n));
  }
  await Promise.all(Array.from({ length: AT_ONCE }, lane));
}

async function costOf(work) {
  await send(work, 2 * TICKETS);
  const before = await counters();
  await send(work, TICKETS);
  const after = await counters();
  return (name) => Number(((after[name] - before[name]) / TICKETS).toPrecision(2)).toLocaleString("en");
}

try {
  const [single, turn] = [await costOf(WORK.served), await costOf(WORK.conversations)];
  console.log("| cost | a single ticket | a turn of a conversation |\n| --- | --- | --- |");
  for (const name of Object.keys(await counters())) console.log(`| ${name} | ${single(name)} | ${turn(name)} |`);
} finally {
  await database.end();
  for (const program of [server, worker, nats, postgres]) await program.stop();
  rmSync(dir, { recursive: true, force: true });
}
