import { statSync } from "node:fs";
import type { Backend, Write } from "./backend.js";
import { PAGE_SIZE } from "./sqlite-disk.js";
import type { ThreadBackend } from "./thread.js";

/** Pages in the log at which a checkpoint begins. It ends well before a commit would make one. */
const DUE = 10_000;

/** About how many pages a commit adds to the log: its values, and the pages of the indexes that lead to them. */
function pagesOf(writes: Write[]): number {
  let text = 0;
  for (const write of writes) if (write.op === "put") text += write.json.length;
  return 6 + writes.length / 3 + text / PAGE_SIZE;
}

/**
 * Empties the write-ahead log of a busy store from a second thread. A checkpoint waits for the disk twice, and on the
 * store's own thread it would hold up every run for that long.
 */
export function withCheckpoints(writer: ThreadBackend, file: string, open: () => Promise<ThreadBackend>): Backend {
  const { ino } = statSync(file);
  let copier: ThreadBackend | undefined;
  let checkpointing: Promise<void> | undefined;
  let pages = 0;

  async function checkpoint(): Promise<void> {
    // If the file has been replaced, the writer still has the old one.
    if (statSync(file).ino !== ino) return;
    copier ??= await open();
    // Each pass copies what was written during the one before. The log starts again only when nothing is left, which
    // no other thread than the writer can bring about.
    for (const thread of [copier, copier, writer]) await thread.checkpoint();
  }

  return {
    ...writer,
    commit(writes) {
      pages += pagesOf(writes);
      if (pages >= DUE) {
        // After a failure a commit makes the checkpoint, or reports a fault that lasts.
        checkpointing ??= checkpoint()
          .catch(() => {})
          .finally(() => {
            [checkpointing, pages] = [undefined, 0];
          });
      }
      return writer.commit(writes);
    },
    async close() {
      await checkpointing;
      await Promise.resolve(copier?.close()).finally(() => writer.close());
    },
  };
}
