import type { Catalog } from "../../protocol/plugin.js";

export const natsStores: Catalog = {};
