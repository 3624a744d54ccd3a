import { createHash } from "node:crypto";
import { writeFileSync } from "node:fs";
import { dirname, resolve } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import Database from "libsql";
import { z } from "zod";
import { ConclaveError } from "../../protocol/errors.js";
import { definePlugin } from "../../protocol/plugin.js";
import type { Space, Store } from "../../protocol/store.js";
import { checkFormat, contentOf, pathOf, pathRange } from "./entry.js";
import { GroupCommit, type Outcome } from "./group-commit.js";
import { HOME, makePrivateFolder, unlessExists } from "./private.js";
import { entryOf, type FoundRow, type Row, storedOf } from "./rows.js";
import { search } from "./search.js";

const FORMAT = 1;
const BUSY_LIMIT = 30_000;

const SCHEMA = `
  CREATE TABLE IF NOT EXISTS records (
    revision INTEGER PRIMARY KEY, path TEXT NOT NULL, key TEXT NOT NULL, value TEXT NOT NULL, UNIQUE (path, key));
  CREATE INDEX IF NOT EXISTS records_in_order ON records (path);
  CREATE VIRTUAL TABLE IF NOT EXISTS texts USING fts5 (scopes, terms, tokenize = ascii, detail = column, columnsize = 0);
  INSERT INTO texts (texts, rank) VALUES ('secure-delete', 1);
  CREATE TABLE IF NOT EXISTS searchable (revision INTEGER PRIMARY KEY, path TEXT NOT NULL, vector BLOB);
  CREATE INDEX IF NOT EXISTS searchable_by_path ON searchable (path);
  CREATE TRIGGER IF NOT EXISTS record_deleted AFTER DELETE ON records
    BEGIN DELETE FROM searchable WHERE revision = old.revision; END;
  CREATE TRIGGER IF NOT EXISTS searchable_deleted AFTER DELETE ON searchable
    BEGIN DELETE FROM texts WHERE rowid = old.revision; END;
  PRAGMA user_version = ${FORMAT};`;

const STATEMENTS = {
  get: "SELECT key, value, revision FROM records WHERE path = ? AND key = ?",
  revision: "SELECT revision FROM records WHERE path = ? AND key = ?",
  oldest: "SELECT key, value, revision FROM records WHERE path = ? AND revision > ? ORDER BY revision LIMIT ?",
  newest: "SELECT key, value, revision FROM records WHERE path = ? AND revision < ? ORDER BY revision DESC LIMIT ?",
  put: "REPLACE INTO records (path, key, value) VALUES (?, ?, ?)",
  putSearchable: "INSERT INTO searchable VALUES (?, ?, ?)",
  putText: "INSERT INTO texts (rowid, scopes, terms) VALUES (?, ?, ?)",
  // A row outside every space takes the top revision before a delete, so that none is given out twice.
  // AUTOINCREMENT would do the same at the cost of one more page in every commit.
  holdRevision: "REPLACE INTO records (path, key, value) VALUES ('~', '', '')",
  delete: "DELETE FROM records WHERE path = ? AND key = ?",
  clear: "DELETE FROM records WHERE path >= ? AND path < ?",
  withTerms: `SELECT key, value, revision, path, terms FROM texts CROSS JOIN records ON revision = texts.rowid
    WHERE texts MATCH ?`,
  nearest: `SELECT key, value, revision, path, score FROM (
      SELECT revision, 1 - vector_distance_cos(vector, ?1) AS score FROM searchable
      WHERE path >= ?2 AND path < ?3 AND length(vector) = length(?1) ORDER BY score DESC, revision DESC LIMIT ?4
    ) CROSS JOIN records USING (revision)`,
};

type Statements = Record<keyof typeof STATEMENTS, Database.Statement<[unknown[]]>>;

/** A word that stands for a space in the text index, so that a search reads only that space's matches. */
function scopeOf(space: Space): string {
  return createHash("sha256").update(pathOf(space)).digest("hex").slice(0, 32);
}

function blobOf(vector: number[]): Buffer {
  return Buffer.from(Float32Array.from(vector).buffer);
}

/** Waits for another process's lock here, because SQLite's own wait would block the event loop. */
async function whenFree<T>(file: string, work: () => T): Promise<T> {
  for (let deadline: number | undefined; ; await sleep(1 + Math.random() * 4)) {
    try {
      return work();
    } catch (cause) {
      if (cause instanceof ConclaveError) throw cause;
      const { message } = cause as Error;
      const busy = /database is locked|locking protocol/.test(message);
      deadline ??= performance.now() + BUSY_LIMIT;
      if (!busy || performance.now() > deadline) {
        throw new ConclaveError("UNAVAILABLE", `cannot use the store ${file}: ${message}`, { cause, retryable: busy });
      }
    }
  }
}

function transaction<T>(db: Database.Database, work: () => T): T {
  db.exec("BEGIN IMMEDIATE");
  try {
    const result = work();
    db.exec("COMMIT");
    return result;
  } finally {
    // Some errors, such as a full disk, have rolled back already.
    if (db.inTransaction) db.exec("ROLLBACK");
  }
}

function prepare(db: Database.Database, file: string): Statements {
  const [format] = db.prepare("PRAGMA user_version").raw().get() as [number];
  checkFormat(format, FORMAT, file);
  // Without recursive triggers, a row that REPLACE removes would stay in the search tables.
  db.exec(`PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;
    PRAGMA recursive_triggers = ON; PRAGMA secure_delete = ON`);
  if (!format) transaction(db, () => db.exec(SCHEMA));
  const entries = Object.entries(STATEMENTS).map(([name, text]) => {
    const statement = db.prepare(text);
    return [name, text.startsWith("SELECT") ? statement.raw() : statement];
  });
  return Object.fromEntries(entries);
}

export async function openSqlite(file: string): Promise<Store & { close(): Promise<void> }> {
  makePrivateFolder(dirname(file));
  // SQLite gives its other files the mode of this one.
  unlessExists(() => writeFileSync(file, "", { flag: "wx", mode: 0o600 }));
  const db = await whenFree(file, () => new Database(file));
  const sql = await whenFree(file, () => prepare(db, file)).catch((error) => {
    db.close();
    throw error;
  });
  const writes = new GroupCommit<() => Outcome>((group) =>
    whenFree(file, () => transaction(db, () => group.map((write) => write()))),
  );
  const read = <T>(work: () => T): Promise<T> =>
    whenFree(file, () => {
      writes.checkOpen();
      return work();
    });
  const holds = (path: string, name: string, ifRevision: number | undefined): boolean =>
    ifRevision === undefined || ifRevision === ((sql.revision.get([path, name]) as [number] | undefined)?.[0] ?? 0);
  const remove = (statement: Statements["delete"], parameters: string[]): null => {
    sql.holdRevision.run([]);
    statement.run(parameters);
    return null;
  };

  return {
    reach: async () => "machine",
    async get(space, key) {
      const row = await read(() => sql.get.get([pathOf(space), JSON.stringify(key)]) as Row | undefined);
      return row ? storedOf(row) : null;
    },
    async put(space, key, value, options) {
      const [path, name, ifRevision] = [pathOf(space), JSON.stringify(key), options?.ifRevision];
      const { json, terms, vector } = contentOf(value, options);
      const scopes = terms && [[], ...space.map((_, depth) => space.slice(0, depth + 1))].map(scopeOf).join(" ");
      return writes.add(() => {
        if (!holds(path, name, ifRevision)) return null;
        const revision = Number(sql.put.run([path, name, json]).lastInsertRowid);
        if (terms || vector) sql.putSearchable.run([revision, path, vector ? blobOf(vector) : null]);
        if (terms) sql.putText.run([BigInt(revision), scopes, terms.join(" ")]);
        return revision;
      });
    },
    async list(space, { after, limit = Infinity, newestFirst } = {}) {
      const [statement, start] = newestFirst ? [sql.newest, Number.MAX_SAFE_INTEGER] : [sql.oldest, 0];
      const parameters = [pathOf(space), after ?? start, Math.min(limit, Number.MAX_SAFE_INTEGER)];
      return (await read(() => statement.all(parameters) as Row[])).map(storedOf);
    },
    async delete(space, key, { ifRevision } = {}) {
      const [path, name] = [pathOf(space), JSON.stringify(key)];
      await writes.add(() => (holds(path, name, ifRevision) ? remove(sql.delete, [path, name]) : null));
    },
    async clear(space) {
      const range = pathRange(space);
      await writes.add(() => remove(sql.clear, range));
    },
    async search(space, query) {
      const [scope, range] = [scopeOf(space), pathRange(space)];
      return search(
        {
          async withTerms(terms) {
            const match = `scopes : "${scope}" AND terms : ("${terms.join('" OR "')}")`;
            const rows = await read(() => sql.withTerms.all([match]) as FoundRow<string>[]);
            return rows.map((row) => entryOf(row, row[4].split(" ")));
          },
          async nearest(vector, limit) {
            const rows = await read(() => sql.nearest.all([blobOf(vector), ...range, limit]) as FoundRow<number>[]);
            return rows.map((row) => ({ entry: entryOf(row), score: row[4] }));
          },
        },
        query,
      );
    },
    async close() {
      await writes.close();
      if (db.open) db.close();
    },
  };
}

export default definePlugin({
  description: "Keeps records in one SQLite file, shared by the processes of this machine",
  config: z.strictObject({ path: z.string().min(1).default(`${HOME}/store.db`) }),
  async setup(ctx) {
    const { close, ...store } = await openSqlite(resolve(ctx.dir, ctx.config.path));
    ctx.defer(close);
    ctx.provide("store", store);
  },
});
