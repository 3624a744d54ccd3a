import { resolve } from "node:path";
import { z } from "zod";
import { definePlugin } from "../../protocol/plugin/plugin.js";
import { HOME } from "../../protocol/util/home.js";
import { type OpenStore, provideStore } from "./backend.js";
import { openOnThread } from "./thread.js";

export function openSqlite(file: string): Promise<OpenStore> {
  return openOnThread(new URL("./sqlite-backend.js", import.meta.url), file);
}

export default definePlugin({
  description: "Keeps records in one SQLite file, shared by the processes of this machine",
  config: z.strictObject({ path: z.string().min(1).default(`${HOME}/store.db`) }),
  async setup(ctx) {
    provideStore(ctx, await openSqlite(resolve(ctx.dir, ctx.config.path)));
  },
});
