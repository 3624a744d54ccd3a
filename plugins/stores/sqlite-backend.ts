import { writeFileSync } from "node:fs";
import { dirname } from "node:path";
import Database from "libsql";
import type { Space } from "../../protocol/plugin/store.js";
import { makePrivateFolder, unless } from "../../protocol/util/home.js";
import { sizeOf } from "./disk.js";
import { pathOf, pathRange } from "./entry.js";
import { type FoundRow, matchOf, neighbourOf, type Row } from "./rows.js";
import { bm25, type Finder } from "./search.js";
import { DiskGuard } from "./sqlite-disk.js";
import { Erasure } from "./sqlite-erasure.js";
import { sqliteIndexes } from "./sqlite-index.js";
import { read, whenFree } from "./sqlite-locks.js";
import { WriteAheadLog } from "./sqlite-log.js";
import { Sweep } from "./sqlite-sweep.js";
import { blobOf, commitTo, logFileOf, MAX_LOG, prepare, type Statement, scopeOf } from "./sqlite-tables.js";
import type { ThreadBackend } from "./thread.js";

export async function openBackend(file: string): Promise<ThreadBackend> {
  const db = await whenFree(file, () => {
    makePrivateFolder(dirname(file));
    // SQLite gives its other files the mode of this one.
    unless(["EEXIST"], () => writeFileSync(file, "", { flag: "wx", mode: 0o600 }));
    return new Database(file);
  });
  const log = new WriteAheadLog(db, file);
  const disk = new DiskGuard(db, file, () => log.empty());
  const sweep = new Sweep(db);
  const open = () => {
    const sql = prepare(db, file);
    log.open();
    return { sql, isSweepDue: sweep.isDue() };
  };
  const disconnect = () => {
    log.close();
    db.close();
  };
  const { sql, isSweepDue } = await whenFree(file, () => disk.open(open)).catch((error) => {
    disconnect();
    throw error;
  });
  const reading = <T>(run: () => T) => whenFree(file, () => read(db, run));
  const rows = <T>(statement: Statement, ...parameters: unknown[]) => reading(() => statement.all(parameters) as T[]);

  const inDatabase = (space: Space): Finder => ({
    async byText(terms, limit) {
      const match = `scopes : "${scopeOf(space)}" AND terms : ("${terms.join('" OR "')}")`;
      return bm25((await rows<FoundRow>(sql.withTerms, match)).map(matchOf), terms, limit);
    },
    async nearest(vector, limit) {
      return (await rows<FoundRow>(sql.nearest, blobOf(vector), ...pathRange(space), limit)).map(neighbourOf);
    },
  });
  const indexes = sqliteIndexes((name, ...parameters) => rows(sql[name], ...parameters), inDatabase);

  const logFile = logFileOf(file);
  function limitLog(): void {
    try {
      if (sizeOf(logFile) > MAX_LOG) log.copy();
    } catch {
      // What is in the log is safe, and the next commit tries again.
    }
  }

  function sweepOn(): boolean {
    disk.write([], () => sweep.step());
    limitLog();
    return sweep.isDue();
  }
  const erasure = new Erasure({ file, sweepOn, emptyLog: () => log.empty() }, isSweepDue);

  return {
    reach: "machine",
    get: (space, key) => reading(() => sql.get.get([pathOf(space), JSON.stringify(key)]) as Row | undefined),
    list: (space, { after, limit, newestFirst }) =>
      rows<Row>(newestFirst ? sql.newest : sql.oldest, pathOf(space), after, limit),
    search: (space, query) => indexes.search(space, query),
    async commit(writes) {
      const outcomes = await whenFree(file, () => disk.write(writes, () => commitTo(db, sql, writes)));
      limitLog();
      if (writes.some(({ op }) => op === "clear")) erasure.noteClear();
      for (const write of writes) if (write.op === "clear") indexes.forget(write.space);
      return outcomes;
    },
    checkpoint: () => whenFree(file, () => log.copy()),
    async close() {
      await erasure.close();
      // libsql leaves the connection open until its statements are collected, so closing it does not empty the log.
      await whenFree(file, () => disk.close()).finally(disconnect);
    },
  };
}
