import { hash } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { z } from "zod";
import { ConclaveError } from "../../protocol/errors.js";
import { definePlugin } from "../../protocol/plugin/plugin.js";
import type { Space } from "../../protocol/plugin/store.js";
import { type OpenStore, provideStore, storeFailure, storeOver, type Write } from "./backend.js";
import { batched } from "./batched.js";
import { checkFormat, pathOf, pathRange } from "./entry.js";
import { postgresIndexes } from "./postgres-index.js";
import { CLEAR_PIECE, FORMAT, READ_COMMITTED, statements } from "./postgres-sql.js";
import { type FoundRow, matchOf, neighbourOf, type Row } from "./rows.js";
import { bm25, type Finder, search } from "./search.js";

const Config = z.strictObject({
  url: z.string().regex(/^postgres(ql)?:\/\//, "must be a URL such as postgres://user:password@host/database"),
  schema: z
    .string()
    .regex(/^[a-z_][a-z0-9_]{0,62}$/, "must be lower-case letters, digits and underscores")
    .default("conclave"),
  connections: z.int().min(1).default(10),
});

/** Records that one statement reads. Planning it costs the server far more than each of them does. */
const MAX_READS = 100;

/** PostgreSQL refuses a number too small for a `real`, rather than rounding it. */
const reals = (vector: number[]): number[] => vector.map(Math.fround);

/** A write as the `apply` function takes it. */
function argumentOf(write: Write): object {
  const [path, before] = pathRange(write.space);
  if (write.op === "clear") return { op: write.op, path, before, through: write.through, piece: CLEAR_PIECE };
  const target = { op: write.op, path, key: JSON.stringify(write.key), expected: write.ifRevision };
  if (write.op === "delete") return target;
  return { ...target, value: write.json, terms: write.terms, vector: write.vector && reals(write.vector) };
}

/** A prepared statement is missing, or is there already, behind a pooler that does not track them. It has not run. */
const MIXED_UP_STATEMENTS = ["26000", "42P05"];

/** The server is down, or is starting or stopping, so the statement has not run. */
const AWAY = ["ECONNREFUSED", "57P03"];
/** A statement whose connection was cut may have run, so only a read is sent again. */
const AWAY_OR_CUT = [...AWAY, "57P01", "ECONNRESET", "EPIPE"];
/** Milliseconds of one outage for which reads and writes wait. */
const MAX_OUTAGE = 30_000;

const UNTRUSTED = /^(DEPTH_ZERO_SELF_SIGNED_CERT|SELF_SIGNED_CERT_IN_CHAIN|UNABLE_TO_(VERIFY_LEAF|GET_ISSUER))/;

/** psql checks no certificate under `sslmode=require`, so a URL that works there can fail here. */
function withAdvice(cause: NodeJS.ErrnoException): Error {
  const advice = UNTRUSTED.test(cause.code ?? "")
    ? "add sslrootcert=/path/to/ca.pem to the url, naming the authority that signed the server's certificate"
    : cause.code === "ERR_TLS_CERT_ALTNAME_INVALID"
      ? "connect by a name that the certificate holds, or add uselibpqcompat=true&sslmode=verify-ca to the url"
      : undefined;
  if (!advice) return cause;
  return new Error(`${cause.message}: ${advice}. To encrypt without checking the server, use sslmode=no-verify`, {
    cause,
  });
}

export async function openPostgres({ url, schema, connections }: z.output<typeof Config>): Promise<OpenStore> {
  const { Pool } = await import("pg");
  const sql = statements(schema);
  const where = `PostgreSQL schema "${schema}"`;
  const pool = new Pool({
    connectionString: url,
    max: connections,
    connectionTimeoutMillis: 10_000,
    query_timeout: 60_000,
    fallback_application_name: "conclave",
  });
  // The pool replaces an idle connection that breaks. Without a listener, its error event would end the process.
  pool.on("error", () => {});

  function fail(error: Error): never {
    throw storeFailure(`in ${where}`, withAdvice(error));
  }

  async function rows<T extends unknown[]>(text: string, ...values: unknown[]): Promise<T[]> {
    return (await pool.query<T>({ text, values, rowMode: "array" }).catch(fail)).rows;
  }

  // Only calls of functions are prepared. A query's plan, once cached while the table was empty, would scan all of it.
  const prepared = new Map(
    [sql.put, sql.apply, sql.page(true), sql.page(false)].map((text) => [text, hash("sha1", text)]),
  );

  async function rowsPrepared<T extends unknown[]>(text: string, ...values: unknown[]): Promise<T[]> {
    try {
      return (await pool.query<T>({ name: prepared.get(text), text, values, rowMode: "array" })).rows;
    } catch (error) {
      if (!MIXED_UP_STATEMENTS.includes((error as NodeJS.ErrnoException).code ?? "")) fail(error as Error);
      prepared.clear();
      return rows(text, ...values);
    }
  }

  /**
   * Sets the isolation level for one transaction only, since a pooler would pass a session's setting on to other
   * clients.
   */
  async function rowsInTransaction<T extends unknown[]>(text: string, ...values: unknown[]): Promise<T[]> {
    const client = await pool.connect().catch(fail);
    // A connection that breaks also fails its query.
    const ignore = () => {};
    client.on("error", ignore);
    try {
      await client.query(`BEGIN ${READ_COMMITTED}; SET LOCAL idle_in_transaction_session_timeout = '10s'`);
      const result = await client.query<T>({ text, values, rowMode: "array" });
      await client.query("COMMIT");
      client.off("error", ignore).release();
      return result.rows;
    } catch (error) {
      client.release(true);
      return fail(error as Error);
    }
  }

  let pgvector: string | undefined;
  async function nearestQuery(): Promise<string> {
    while (!pgvector) {
      pgvector = (await rows<[string]>(sql.vectorSchema))[0]?.[0];
      if (pgvector) break;
      await rows(sql.installVector).catch((cause: Error) => {
        const advice = "searching by vector needs pgvector: install it and run CREATE EXTENSION vector";
        throw new ConclaveError("UNAVAILABLE", `${advice} (${cause.message})`, { cause, retryable: false });
      });
    }
    return sql.nearest(pgvector);
  }

  async function prepare() {
    await rows(sql.create);
    const [about] = await rows<[format: number, isCurrent: boolean, isolation: string]>(sql.about);
    const [format, isCurrent, isolation] = about ?? fail(new Error("its table `store` is empty"));
    checkFormat(format, FORMAT, where);
    return {
      isCurrent,
      page: isCurrent ? sql.page : sql.plainPage,
      lockedRows: isolation === "read committed" ? rowsPrepared : rowsInTransaction,
    };
  }
  const { isCurrent, page, lockedRows } = await prepare().catch(async (error) => {
    await pool.end();
    throw error;
  });

  function send(writes: Write[]): Promise<[revision: string | null][]> {
    const only = isCurrent && writes.length === 1 ? writes[0] : undefined;
    return only?.op === "put" && !only.terms && !only.vector
      ? lockedRows(sql.put, pathOf(only.space), JSON.stringify(only.key), only.json, only.ifRevision)
      : lockedRows(sql.apply, JSON.stringify(writes.map(argumentOf)));
  }

  /** Waits for a server that restarts, since a finished call whose step is lost would be made again. */
  let awaySince: number | undefined;
  async function whenUp<T>(query: () => Promise<T>, retriedOn: string[]): Promise<T> {
    for (;;) {
      try {
        const answer = await query();
        awaySince = undefined;
        return answer;
      } catch (error) {
        if (!retriedOn.includes(Object((error as Error).cause).code)) throw error;
        awaySince ??= Date.now();
        if (Date.now() - awaySince > MAX_OUTAGE) throw error;
        await sleep(200);
      }
    }
  }

  const read = batched(async (addresses: string[]) => {
    const found = await whenUp(() => rows<Row | [null]>(sql.getAll, addresses), AWAY_OR_CUT);
    return found.map((row) => (row[0] === null ? undefined : row));
  }, MAX_READS);

  // Each turn asks for the latest records of a few spaces that are nearly always empty. A page takes a statement and a
  // lock of its own, so one statement first rules out the empty ones among several.
  const isKnownEmpty = batched(async (paths: string[]) => {
    if (paths.length === 1) return [false];
    return (await whenUp(() => rows<[boolean]>(sql.areEmpty, paths), AWAY_OR_CUT)).flat();
  }, MAX_READS);

  const inDatabase = (space: Space): Finder => ({
    byText: async (terms, limit) =>
      bm25((await rows<FoundRow>(sql.withTerms, ...pathRange(space), terms)).map(matchOf), terms, limit),
    nearest: async (vector, limit) =>
      (await rows<FoundRow>(await nearestQuery(), ...pathRange(space), reals(vector), limit)).map(neighbourOf),
  });
  const indexes = postgresIndexes(rows, sql, inDatabase);

  return storeOver({
    reach: "shared",
    get: (space, key) => read(pathOf(space) + JSON.stringify(key)),
    async list(space, { after, limit, newestFirst }) {
      const path = pathOf(space);
      if (newestFirst && (await isKnownEmpty(path))) return [];
      return whenUp(() => lockedRows<Row>(page(newestFirst), path, after, limit), AWAY_OR_CUT);
    },
    // An earlier version's schema lacks the indexes by which one in memory finds what is new.
    search: (space, query) => (isCurrent ? indexes.search(space, query) : search(query, inDatabase(space))),
    async commit(writes) {
      const outcomes = await whenUp(() => send(writes), AWAY);
      for (const write of writes) if (write.op === "clear") indexes.forget(write.space);
      return outcomes.map(([revision]) => (revision === null ? null : Number(revision)));
    },
    close: () => pool.end(),
  });
}

export default definePlugin({
  description: "Keeps records in PostgreSQL, shared by every machine",
  config: Config,
  async setup(ctx) {
    provideStore(ctx, await openPostgres(ctx.config));
  },
});
