import { z } from "zod";
import { definePlugin } from "../../protocol/plugin/plugin.js";
import type { Store } from "../../protocol/plugin/store.js";
import { contentOf } from "./entry.js";
import { Tree } from "./tree.js";

export function memoryStore(): Store {
  const tree = new Tree();
  return {
    reach: async () => "process",
    isOrdered: async () => true,
    get: async (space, key) => tree.get(space, key),
    put: async (space, key, value, options) => tree.put(space, key, contentOf(value, options), options?.ifRevision),
    list: async (space, options) => tree.list(space, options),
    delete: async (space, key, options) => tree.delete(space, key, options?.ifRevision),
    clear: async (space) => void tree.clear(space),
    search: async (space, query) => tree.search(space, query),
  };
}

export default definePlugin({
  description: "Keeps records in this process, until it ends",
  config: z.strictObject({}),
  setup(ctx) {
    ctx.provide("store", memoryStore());
  },
});
