import type { Catalog } from "../../protocol/plugin.js";

export const tools: Catalog = {};
