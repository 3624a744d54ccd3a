import { statSync } from "node:fs";
import type { Backend } from "./backend.js";
import { sizeOf } from "./disk.js";
import { LONG_LOG, logFileOf } from "./sqlite-tables.js";
import type { ThreadBackend } from "./thread.js";

/** Bytes by which the log must grow before a checkpoint that left it long is tried again. */
const RETRY_GROWTH = 2 * 2 ** 20;

/**
 * Empties the write-ahead log of a busy store from a second thread. A checkpoint waits for the disk twice, and on the
 * store's own thread it would hold up every run for that long.
 */
export function withCheckpoints(writer: ThreadBackend, file: string, open: () => Promise<ThreadBackend>): Backend {
  const { ino } = statSync(file);
  const logFile = logFileOf(file);
  let copier: ThreadBackend | undefined;
  let checkpointing: Promise<void> | undefined;
  let due = LONG_LOG;

  async function checkpoint(): Promise<void> {
    // If the file has been replaced, the writer still has the old one.
    if (statSync(file).ino !== ino) return;
    copier ??= await open();
    // Each pass copies what was written during the one before. The log starts again only when nothing is left, which
    // no other thread than the writer can bring about.
    for (const thread of [copier, copier, writer]) await thread.checkpoint();
  }

  function checkpointIfDue(): void {
    const size = sizeOf(logFile);
    if (size <= LONG_LOG) due = LONG_LOG;
    if (size <= due) return;
    checkpointing = checkpoint()
      .then(() => {
        due = sizeOf(logFile) + RETRY_GROWTH;
      })
      // After a failure a commit makes the checkpoint, or reports a fault that lasts.
      .catch(() => {
        due = size + RETRY_GROWTH;
      })
      .finally(() => {
        checkpointing = undefined;
      });
  }

  return {
    ...writer,
    commit(writes) {
      if (!checkpointing) checkpointIfDue();
      return writer.commit(writes);
    },
    async close() {
      await checkpointing;
      await Promise.resolve(copier?.close()).finally(() => writer.close());
    },
  };
}
