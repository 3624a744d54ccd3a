import { resolve } from "node:path";
import { z } from "zod";
import { definePlugin } from "../../protocol/plugin/plugin.js";
import { HOME } from "../../protocol/util/home.js";
import { type OpenStore, provideStore, storeOver } from "./backend.js";
import { withCheckpoints } from "./sqlite-checkpoints.js";
import { withShortcut } from "./sqlite-shortcut.js";
import { openOnThread } from "./thread.js";

export async function openSqlite(file: string): Promise<OpenStore> {
  const open = () => openOnThread(new URL("./sqlite-backend.js", import.meta.url), file);
  return storeOver(withShortcut(withCheckpoints(await open(), file, open), file));
}

export default definePlugin({
  description: "Keeps records in one SQLite file, shared by the processes of this machine",
  config: z.strictObject({ path: z.string().min(1).default(`${HOME}/store.db`) }),
  async setup(ctx) {
    provideStore(ctx, await openSqlite(resolve(ctx.dir, ctx.config.path)));
  },
});
