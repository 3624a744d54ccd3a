// The tables of the SQLite store, and how writes change them.
import { createHash } from "node:crypto";
import { realpathSync } from "node:fs";
import type Database from "libsql";
import type { Space } from "../../protocol/plugin/store.js";
import type { Write, WriteResult } from "./backend.js";
import { checkFormat, pathOf, pathRange } from "./entry.js";
import { PAGE_SIZE } from "./sqlite-disk.js";
import { INDEX_STATEMENTS } from "./sqlite-index.js";
import { pragma, transaction } from "./sqlite-locks.js";

const FORMAT = 1;
/** A commit spends about this many milliseconds on clears, this many records at a time, and leaves the rest for later. */
const [CLEAR_TIME, CLEAR_STEP] = [20, 32];

/** Bytes in the write-ahead log past which a checkpoint begins in the background, and past which a commit ends with one. */
export const [LONG_LOG, MAX_LOG] = [20 * 2 ** 20, 32 * 2 ** 20];

/** The rows at this path, which is outside every space, say that a sweep is due and how far it has come. */
export const SWEEP_PATH = "~sweep";

const SETTINGS = [
  `page_size = ${PAGE_SIZE}`,
  // A commit reaches the operating system before it returns. Only a checkpoint waits for the disk.
  "journal_mode = WAL",
  "synchronous = NORMAL",
  // SQLite's own checkpoints are unsafe beside another writer. The file is cut back when the log starts again, so its
  // size shows when one of ours is due.
  "wal_autocheckpoint = 0",
  `journal_size_limit = ${LONG_LOG}`,
  "cache_size = -16000",
  "secure_delete = ON",
  // Without recursive triggers, a row that REPLACE removes would stay in the search tables.
  "recursive_triggers = ON",
];

const SCHEMA = `
  CREATE TABLE IF NOT EXISTS records (
    revision INTEGER PRIMARY KEY, path TEXT NOT NULL, key TEXT NOT NULL, value TEXT NOT NULL, UNIQUE (path, key));
  CREATE INDEX IF NOT EXISTS records_in_order ON records (path);
  CREATE VIRTUAL TABLE IF NOT EXISTS texts USING fts5 (scopes, terms, tokenize = ascii, detail = column, columnsize = 0);
  INSERT INTO texts (texts, rank) VALUES ('secure-delete', 1), ('pgsz', 500);
  CREATE TABLE IF NOT EXISTS searchable (revision INTEGER PRIMARY KEY, path TEXT NOT NULL, vector BLOB);
  CREATE INDEX IF NOT EXISTS searchable_by_path ON searchable (path);
  CREATE TRIGGER IF NOT EXISTS record_deleted AFTER DELETE ON records
    BEGIN DELETE FROM searchable WHERE revision = old.revision; END;
  CREATE TRIGGER IF NOT EXISTS searchable_deleted AFTER DELETE ON searchable
    BEGIN DELETE FROM texts WHERE rowid = old.revision; END;
  PRAGMA user_version = ${FORMAT};`;

const STATEMENTS = {
  ...INDEX_STATEMENTS,
  get: "SELECT key, value, revision FROM records WHERE path = ? AND key = ?",
  revision: "SELECT revision FROM records WHERE path = ? AND key = ?",
  oldest: "SELECT key, value, revision FROM records WHERE path = ? AND revision > ? ORDER BY revision LIMIT ?",
  newest: "SELECT key, value, revision FROM records WHERE path = ? AND revision < ? ORDER BY revision DESC LIMIT ?",
  put: "REPLACE INTO records (path, key, value) VALUES (?, ?, ?)",
  putNew: "INSERT OR IGNORE INTO records (path, key, value) VALUES (?, ?, ?)",
  putSearchable: "INSERT INTO searchable VALUES (?, ?, ?)",
  putText: "INSERT INTO texts (rowid, scopes, terms) VALUES (?, ?, ?)",
  // A row outside every space takes the top revision before a delete, so that none is given out twice.
  // AUTOINCREMENT would do the same at the cost of one more page in every commit.
  holdRevision: "REPLACE INTO records (path, key, value) VALUES ('~', '', '')",
  askForSweep: `INSERT OR IGNORE INTO records (path, key, value) VALUES ('${SWEEP_PATH}', 'due', '')`,
  delete: "DELETE FROM records WHERE path = ? AND key = ?",
  deleteAt: "DELETE FROM records WHERE path = ? AND key = ? AND revision = ?",
  clear: `DELETE FROM records WHERE revision IN (
    SELECT revision FROM records INDEXED BY records_in_order WHERE path >= ? AND path < ? AND revision <= ? LIMIT ${CLEAR_STEP})`,
  withTerms: `SELECT key, value, revision, path, terms FROM texts CROSS JOIN records ON revision = texts.rowid
    WHERE texts MATCH ?`,
  nearest: `SELECT key, value, revision, path, score FROM (
      SELECT revision, 1 - vector_distance_cos(vector, ?1) AS score FROM searchable
      WHERE path >= ?2 AND path < ?3 AND length(vector) = length(?1) ORDER BY score DESC, revision DESC LIMIT ?4
    ) CROSS JOIN records USING (revision)`,
};

export type Statement = Database.Statement<[unknown[]]>;
type Statements = Record<keyof typeof STATEMENTS, Statement>;

/** What the writes of one commit share: when its clears must stop, and the latest revision that it has given out. */
type Progress = { deadline: number; latest: number };

/** A word that stands for a space in the text index, so that a search reads only that space's matches. */
export function scopeOf(space: Space): string {
  return createHash("sha256").update(pathOf(space)).digest("hex").slice(0, 32);
}

/** SQLite keeps the log beside the file that a link leads to. */
export function logFileOf(file: string): string {
  return `${realpathSync(file)}-wal`;
}

export function blobOf(vector: number[]): Buffer {
  return Buffer.from(Float32Array.from(vector).buffer);
}

/** `schema` is the connection's name for the store's database. */
export function prepare(db: Database.Database, file: string, schema = "main"): Statements {
  const format = pragma(db, `${schema}.user_version`);
  checkFormat(format, FORMAT, file);
  for (const setting of SETTINGS) db.exec(`PRAGMA ${schema}.${setting}`);
  if (!format && schema === "main") transaction(db, () => db.exec(SCHEMA));
  const entries = Object.entries(STATEMENTS).map(([name, text]) => {
    const statement = db.prepare(text);
    return [name, statement.reader ? statement.raw() : statement];
  });
  return Object.fromEntries(entries);
}

/** Records that are written after the clear began have a revision above `through`, and stay. */
function clear(sql: Statements, write: Write & { op: "clear" }, deadline: number): WriteResult {
  sql.askForSweep.run([]);
  const latest = Number(sql.holdRevision.run([]).lastInsertRowid);
  const through = write.through ?? latest;
  while (sql.clear.run([...pathRange(write.space), through]).changes === CLEAR_STEP) {
    if (performance.now() > deadline) return through;
  }
  return null;
}

function remove(sql: Statements, { space, key, ifRevision }: Write & { op: "delete" }, progress: Progress): null {
  const mayBeTop = ifRevision === undefined || ifRevision >= progress.latest;
  if (mayBeTop) progress.latest = Number(sql.holdRevision.run([]).lastInsertRowid);
  const address = [pathOf(space), JSON.stringify(key)];
  if (ifRevision === undefined) sql.delete.run(address);
  else sql.deleteAt.run([...address, ifRevision]);
  return null;
}

function put(sql: Statements, write: Write & { op: "put" }, progress: Progress): WriteResult {
  const { space, ifRevision, json, terms, vector } = write;
  const [path, key] = [pathOf(space), JSON.stringify(write.key)];
  if (ifRevision && (sql.revision.get([path, key]) as [number] | undefined)?.[0] !== ifRevision) return null;
  const { changes, lastInsertRowid } = (ifRevision === 0 ? sql.putNew : sql.put).run([path, key, json]);
  if (!changes) return null;
  const revision = Number(lastInsertRowid);
  progress.latest = revision;
  if (terms || vector) sql.putSearchable.run([revision, path, vector ? blobOf(vector) : null]);
  if (terms) {
    const scopes = [[], ...space.map((_, depth) => space.slice(0, depth + 1))].map(scopeOf);
    sql.putText.run([BigInt(revision), scopes.join(" "), terms.join(" ")]);
  }
  return revision;
}

function apply(sql: Statements, write: Write, progress: Progress): WriteResult {
  if (write.op === "clear") return clear(sql, write, progress.deadline);
  return write.op === "put" ? put(sql, write, progress) : remove(sql, write, progress);
}

export function commitTo(db: Database.Database, sql: Statements, writes: Write[]): WriteResult[] {
  return transaction(db, () => {
    const progress = { deadline: performance.now() + CLEAR_TIME, latest: 0 };
    return writes.map((write) => apply(sql, write, progress));
  });
}
