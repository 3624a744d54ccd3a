import type { Catalog } from "../../protocol/plugin/plugin.js";

export const natsStores: Catalog = {
  nats: () => import("./store.js"),
};
