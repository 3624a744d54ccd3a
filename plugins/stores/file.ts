import { resolve } from "node:path";
import { z } from "zod";
import { definePlugin } from "../../protocol/plugin/plugin.js";
import { HOME } from "../../protocol/util/home.js";
import { type OpenStore, provideStore, storeOver } from "./backend.js";
import { openOnThread } from "./thread.js";

export async function openFileStore(folder: string): Promise<OpenStore> {
  return storeOver(await openOnThread(new URL("./file-backend.js", import.meta.url), folder));
}

export default definePlugin({
  description: "Keeps records in a log of JSON lines, shared by the processes of this machine",
  config: z.strictObject({ path: z.string().min(1).default(`${HOME}/store`) }),
  async setup(ctx) {
    provideStore(ctx, await openFileStore(resolve(ctx.dir, ctx.config.path)));
  },
});
