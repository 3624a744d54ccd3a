import { statSync } from "node:fs";
import type { Backend, Write } from "./backend.js";
import type { DirectConnection } from "./sqlite-direct.js";

/** A small commit has at most this many writes, each of at most this many characters. */
const SMALL = { writes: 4, text: 4096 };
/** This many small commits in a row show that the store is lightly used. */
const CALM = 8;
/** After this many, the thread takes the next few, since it is the thread's commits that empty the log. */
const CYCLE = 256;

function isSmall(writes: Write[]): boolean {
  const isPlain = (write: Write) =>
    write.op === "put" ? write.json.length <= SMALL.text && !write.terms && !write.vector : write.op === "delete";
  return writes.length <= SMALL.writes && writes.every(isPlain);
}

/**
 * Makes the small commits of a lightly used store on the host, since waking the thread and being woken by it takes
 * longer than such a commit. All that could hold the host still goes to the thread.
 */
export function withShortcut(thread: Backend, file: string): Backend {
  const { ino } = statSync(file);
  let direct: DirectConnection | undefined;
  let connecting: Promise<void> | undefined;
  let [smallInARow, onThread] = [0, 0];

  async function connect(): Promise<void> {
    try {
      const { connectDirectly } = await import("./sqlite-direct.js");
      // If the file has been replaced, the thread still has the old one.
      if (statSync(file).ino === ino) direct = connectDirectly(file);
    } catch {
      // The thread works without it, and a later commit tries again.
      [connecting, smallInARow] = [undefined, 0];
    }
  }

  return {
    ...thread,
    async commit(writes) {
      // A commit must not overtake one that the thread still has.
      smallInARow = onThread === 0 && isSmall(writes) ? smallInARow + 1 : 0;
      const results = smallInARow % CYCLE > CALM ? direct?.tryCommit(writes) : undefined;
      if (results) return results;
      // A short command would not win back the time that connecting takes.
      if (smallInARow >= CYCLE / 4) connecting ??= connect();
      onThread++;
      return thread.commit(writes).finally(() => onThread--);
    },
    async close() {
      await connecting;
      direct?.close();
      await thread.close();
    },
  };
}
