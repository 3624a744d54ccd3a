import type { Catalog } from "../../protocol/plugin.js";

export const natsStores: Catalog = {
  nats: () => import("./store.js"),
};
