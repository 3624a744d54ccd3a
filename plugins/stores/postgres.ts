import { z } from "zod";
import { ConclaveError } from "../../protocol/errors.js";
import { definePlugin } from "../../protocol/plugin.js";
import { type OpenStore, provideStore, storeFailure, storeOver, type Write } from "./backend.js";
import { checkFormat, pathOf, pathRange } from "./entry.js";
import { FORMAT, statements } from "./postgres-sql.js";
import { type FoundRow, matchOf, neighbourOf, type Row } from "./rows.js";
import { search } from "./search.js";

const Config = z.strictObject({
  url: z.string().regex(/^postgres(ql)?:\/\//, "must be a URL such as postgres://user:password@host/database"),
  schema: z
    .string()
    .regex(/^[a-z_][a-z0-9_]{0,62}$/, "must be lower-case letters, digits and underscores")
    .default("conclave"),
  connections: z.int().min(1).default(10),
});

/** PostgreSQL refuses a number too small for a `real`, rather than rounding it. */
const reals = (vector: number[]): number[] => vector.map(Math.fround);

/** A write as the `apply` function takes it. */
function argumentOf(write: Write): object {
  const [path, before] = pathRange(write.space);
  if (write.op === "clear") return { op: write.op, path, before };
  const target = { op: write.op, path, key: JSON.stringify(write.key), expected: write.ifRevision };
  if (write.op === "delete") return target;
  return { ...target, value: write.json, terms: write.terms, vector: write.vector && reals(write.vector) };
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
  // The pool drops an idle connection that breaks and opens another; unheard, the event would end the process.
  pool.on("error", () => {});

  async function rows<T extends unknown[]>(text: string, ...values: unknown[]): Promise<T[]> {
    try {
      return (await pool.query<T>({ text, values, rowMode: "array" })).rows;
    } catch (error) {
      throw storeFailure(`in ${where}`, error);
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

  try {
    await rows(sql.create);
    for (const [format] of await rows<[number]>(sql.format)) checkFormat(format, FORMAT, where);
  } catch (error) {
    await pool.end();
    throw error;
  }

  return storeOver({
    reach: "shared",
    async get(space, key) {
      const [row] = await rows<Row>(sql.get, pathOf(space) + JSON.stringify(key));
      return row;
    },
    list: (space, { after, limit, newestFirst }) =>
      rows<Row>(newestFirst ? sql.newest : sql.oldest, pathOf(space), after, limit),
    search: (space, query) =>
      search(query, {
        withTerms: async (terms) => (await rows<FoundRow>(sql.withTerms, ...pathRange(space), terms)).map(matchOf),
        nearest: async (vector, limit) =>
          (await rows<FoundRow>(await nearestQuery(), ...pathRange(space), reals(vector), limit)).map(neighbourOf),
      }),
    async commit(writes) {
      const outcomes = await rows<[string | null]>(sql.apply, JSON.stringify(writes.map(argumentOf)));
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
