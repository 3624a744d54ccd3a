import type { Catalog } from "../../protocol/plugin/plugin.js";

export const natsStores = {
  nats: () => import("./store.js"),
} satisfies Catalog;
